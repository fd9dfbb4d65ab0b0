"""Takes the hardware and the bitstream from an earlier build."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict
from os import PathLike
from pathlib import Path

from cotune.boards.toolchain import Routed, Toolchain
from cotune.errors import InputError
from cotune.readers import read_board
from cotune.writing.update import file_hash
from cotune_bitstreams.board import Resources
from cotune_bitstreams.shell.registers import register_map
from cotune_bitstreams.shell.rtl import Rtl
from cotune_host.errors import BuildError
from cotune_host.manifest import BuildFolder, read_manifest

BOARD_FILE = "board.yaml"


class EarlierBuild:
    """The folder that `--build` names. Raises `InputError` unless it has a good bitstream."""

    def __init__(self, path: str | PathLike[str], hardware_options: dict[str, object]) -> None:
        if given := [name for name, value in hardware_options.items() if value is not None]:
            raise InputError(f"--build fixes the hardware, so leave out {', '.join(given)}")
        try:
            self.folder = BuildFolder(path)
            self.folder.read(BOARD_FILE)
            if self.folder.bitstream() is None:
                raise BuildError(f"{path} has no bitstream to reuse")
        except BuildError as error:
            raise InputError(str(error)) from error
        self.board_file = self.folder.path / BOARD_FILE
        self.core, self.design = self.folder.manifest.core, self.folder.manifest.design
        # It has been routed, so it fits whatever the budget was.
        self.budget = whole_chip(self.board_file)

    def routed(self, rtl: Rtl, toolchain: Toolchain) -> Routed:
        if routed := routed_in(self.folder.path, rtl, toolchain):
            return routed
        raise InputError(
            f"{self.folder.path}: this network needs other RTL than that build has, or another "
            "version of cotune made it; build without --build"
        )


def whole_chip(board_file: Path) -> str:
    """As a `--budget`."""
    resources = asdict(read_board(board_file).resources)
    return ",".join(f"{name}={amount}" for name, amount in resources.items())


def routed_in(folder: Path, rtl: Rtl, toolchain: Toolchain) -> Routed | None:
    """A build's bitstream, if it is of this RTL. Its other files need not be there.

    Raises `BuildError` if it cannot be trusted.
    """
    manifest, name = read_manifest(folder), toolchain.products[0]
    same_design = manifest.registers.values == register_map(rtl.design)["values"]
    if not (same_design and (folder / name).exists()):
        return None
    intact = intact_files(folder, toolchain.products, manifest.files)
    if name in intact and manifest.fmax_mhz:
        files = {it: (folder / it).read_bytes() for it in intact}
        return Routed(files, manifest.fmax_mhz, Resources(**manifest.resources))  # type: ignore[arg-type]
    try:
        if name in manifest.files:
            raise ValueError("it has changed since it was built")
        return read_products(folder, toolchain)
    except (OSError, ValueError) as error:
        raise BuildError(f"{folder}: its bitstream cannot be used: {error}") from error


def read_products(folder: Path, toolchain: Toolchain) -> Routed:
    """Raises `OSError` or `ValueError` unless they are all there and show that timing was met."""
    return toolchain.read({it: (folder / it).read_bytes() for it in toolchain.products})


def intact_files(folder: Path, names: Iterable[str], hashes: Mapping[str, str]) -> list[str]:
    present = (name for name in names if (folder / name).is_file())
    return [name for name in present if file_hash(folder / name) == hashes.get(name)]
