"""From a build folder and a URL to a board that holds the build's design."""

from typing import Optional

from cotune_host.board import Board, Design
from cotune_host.bridge import BridgeBoard
from cotune_host.channel import find_token
from cotune_host.client import PATIENCE_SECONDS, RemoteBoard
from cotune_host.errors import UsageError
from cotune_host.manifest import BRIDGE, BuildFolder
from cotune_host.streams import Address, SerialAddress, TcpAddress, open_stream, parse_url


def connect(
    build: BuildFolder,
    url: Optional[str],
    token: Optional[str] = None,
    memory_bytes: Optional[int] = None,
) -> Board:
    """Loads and tests the design, but not the firmware. With no URL, this machine is the board.

    `memory_bytes` defaults to what the build's own firmware needs.
    """
    manifest = build.manifest
    memory_bytes = memory_bytes or manifest.firmware.memory_bytes
    design = Design(manifest.part, manifest.clock_mhz, manifest.registers, memory_bytes)
    address = None if url is None else parse_url(url)
    if manifest.link == BRIDGE:
        if not isinstance(address, SerialAddress):
            raise UsageError(f"{manifest.board} is reached over its UART, as serial:PORT")
        address = address._replace(baud=address.baud or manifest.baud)
        return BridgeBoard(open_stream(address, PATIENCE_SECONDS), design)
    if address is None:
        from cotune_host.agent.zynq import Setup, ZynqBoard  # imports only on Unix

        return ZynqBoard(Setup(), design, build.bitstream())
    return _through_agent(address, token, design, build.bitstream())


def _through_agent(
    address: Address, token: Optional[str], design: Design, bitstream: Optional[bytes]
) -> Board:
    is_tcp = isinstance(address, TcpAddress)
    secret = find_token(token, required=is_tcp)
    board = RemoteBoard(open_stream(address, PATIENCE_SECONDS), secret, insist=is_tcp)
    try:
        board.load(design, bitstream)
    except BaseException:
        board.close()
        raise
    return board
