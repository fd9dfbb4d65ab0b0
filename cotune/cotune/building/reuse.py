"""Takes the hardware and the bitstream from an earlier build."""

from dataclasses import asdict
from os import PathLike

from cotune.building.toolchains import Routed, Toolchain
from cotune.errors import InputError
from cotune.readers import read_board
from cotune_bitstreams.shell.registers import register_map
from cotune_bitstreams.shell.rtl import Rtl
from cotune_host.errors import BuildError
from cotune_host.manifest import BuildFolder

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
        whole_chip = asdict(read_board(self.board_file).resources)
        self.budget = ",".join(f"{name}={amount}" for name, amount in whole_chip.items())

    def routed(self, rtl: Rtl, toolchain: Toolchain) -> Routed:
        if routed := routed_in(self.folder, rtl, toolchain):
            return routed
        raise InputError(
            f"{self.folder.path}: this network needs other RTL than that build has, or another "
            "version of cotune made it; build without --build"
        )


def routed_in(folder: BuildFolder, rtl: Rtl, toolchain: Toolchain) -> Routed | None:
    """The folder's bitstream, if it has one and that is of this RTL."""
    same_design = folder.manifest.registers.values == register_map(rtl.design)["values"]
    if not (same_design and (folder.path / toolchain.products[0]).exists()):
        return None
    try:
        return toolchain.read({it: (folder.path / it).read_bytes() for it in toolchain.products})
    except (OSError, ValueError) as error:
        raise InputError(f"{folder.path}: its bitstream cannot be used: {error}") from error
