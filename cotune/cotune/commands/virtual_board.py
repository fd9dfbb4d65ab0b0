"""`cotune.virtual_board`: a board to deploy to, with no silicon."""

from typing import Protocol, Self

from cotune.deployment.folders import board_of
from cotune.deployment.hardware import read_builds
from cotune.errors import InputError
from cotune.failures import public_errors
from cotune.options import Files, folded
from cotune.problems import not_one_of
from cotune_host.agent.loaders import LOADERS, PYNQ
from cotune_host.channel import find_token
from cotune_host.manifest import AGENT
from cotune_host.streams import TcpAddress, parse_listen
from cotune_sims.virtual.board import VirtualZynq
from cotune_sims.virtual.bridge import VirtualBridge

PTY = "pty"


class VirtualBoard(Protocol):
    """Serves at `url` in the background, until `close` or the end of a `with` block."""

    url: str

    def close(self) -> None: ...

    def __enter__(self) -> Self: ...

    def __exit__(self, *exception: object) -> None: ...


def virtual_board(
    folders: Files, listen: str = PTY, *, loader: str = PYNQ, token: str | None = None
) -> VirtualBoard:
    """Simulates the top level of each build's RTL, behind what a real board has in front of it.

    `listen` is `HOST:PORT`, where port 0 picks a free one, or `pty`. `token` defaults to
    `COTUNE_TOKEN`. Raises `InputError` for a bad folder or option.
    """
    if (loader := folded(loader)) not in LOADERS:
        raise InputError(not_one_of("loader", loader, LOADERS))
    with public_errors():
        address = None if folded(listen) == PTY else parse_listen(listen)
        if not isinstance(address, TcpAddress | None):
            raise InputError(f"--listen is {listen!r}; it must be HOST:PORT or {PTY}")
        builds = read_builds(folders)
        if len({build.manifest.part for build in builds}) != 1:
            raise InputError("a virtual board needs one or more builds, all for one part")
        if builds[0].manifest.link != AGENT:
            if address is not None or len(builds) > 1:
                raise InputError(f"{builds[0].manifest.board} takes one build and --listen {PTY}")
            return VirtualBridge(builds[0])
        secret = find_token(token, required=address is not None)
        return VirtualZynq({it: board_of(it).memory for it in builds}, address, secret, loader)
