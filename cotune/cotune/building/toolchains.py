"""From a board's RTL to its bitstream, with the tools of its FPGA family."""

import shutil
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol

from cotune.errors import CotuneError, InputError
from cotune_bitstreams.board import Board, Resources
from cotune_bitstreams.ecp5 import trellis
from cotune_bitstreams.ecp5.top import as_built, ecp5_rtl
from cotune_bitstreams.shell.rtl import Rtl
from cotune_bitstreams.zynq import gp0, vivado
from cotune_bitstreams.zynq.top import zynq_rtl
from cotune_host import vivado_reports
from cotune_host.bitfile import Bitfile, device_of
from cotune_host.fabric_clock import fabric_clock
from cotune_host.manifest import AGENT, BRIDGE
from cotune_hw.config import CoreConfig, SocConfig

Files = Mapping[str, bytes]

_AS_TYPED = 1.0005  # 83.3 means 83.333, not the next clock below it


@dataclass(frozen=True)
class Routed:
    """A bitstream that met timing, with its reports."""

    files: Files
    fmax_mhz: float
    resources: Resources
    folder: Path | None = None  # in the cache, if a tool left it there


class Toolchain(Protocol):
    board: Board  # with the clock that it will really have
    link: str
    register_base: int
    products: tuple[str, ...]  # the bitstream's name, then the reports'
    how_to_finish: str
    how_to_load: str  # with `{folder}` for the build's

    def rtl(self, config: SocConfig) -> Rtl: ...

    def scripts(self, core: CoreConfig) -> dict[str, str]: ...

    def is_installed(self) -> bool: ...

    def run(self, sources: Mapping[str, str], folder: Path) -> Routed:
        """It may work in `folder`. Raises `CotuneError` if a tool fails or timing is missed."""

    def read(self, products: Files) -> Routed:
        """Raises `ValueError` unless they are whole, and timing was met."""


def toolchain_for(board: Board, clock_mhz: float) -> Toolchain:
    """At the fastest clock up to `clock_mhz` that the board can make.

    Raises `InputError` for a board that nothing can be built for.
    """
    try:
        return (Vivado if board.fpga_family == "xc7" else Trellis)(board, clock_mhz)
    except ValueError as error:
        raise InputError(f"cannot build for {board.name}: {error}") from error


class Vivado:
    link = AGENT
    register_base = gp0.BASE_ADDRESS
    products: tuple[str, ...] = (vivado.BITSTREAM, vivado.TIMING_REPORT, vivado.UTILIZATION_REPORT)
    how_to_finish = (
        "To make the bitstream, copy the folder to a machine with Vivado, run "
        f"`vivado {' '.join(vivado.ARGUMENTS)}` in it, and copy it back."
    )
    how_to_load = "Start the agent on the board, then run `cotune deploy {folder} --device URL`."

    def __init__(self, board: Board, clock_mhz: float) -> None:
        if device_of(board.part) is None or board.bridge:
            raise ValueError(f"a 7-series build needs a Zynq and no `bridge`, and has {board.part}")
        if clock_mhz > vivado.FASTEST_MHZ:
            limit = vivado.FASTEST_MHZ
            raise ValueError(f"the clock is {clock_mhz:g} MHz; it must be at most {limit}")
        self.board = board.at_clock(fabric_clock(clock_mhz * _AS_TYPED).mhz)

    def rtl(self, config: SocConfig) -> Rtl:
        return zynq_rtl(config, self.board)

    def scripts(self, core: CoreConfig) -> dict[str, str]:
        return vivado.scripts(self.board, core)

    def is_installed(self) -> bool:
        return vivado.is_installed()

    def run(self, sources: Mapping[str, str], folder: Path) -> Routed:
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        status = vivado.implement(sources, folder)
        paths = [folder / name for name in self.products]
        products = {path.name: path.read_bytes() for path in paths if path.exists()}
        try:
            if vivado.TIMING_REPORT in products:
                self._timing(products)
            if status or len(products) < len(paths):
                raise ValueError(f"Vivado failed with status {status}:\n{vivado.errors(folder)}")
            return replace(self.read(products), folder=folder)
        except ValueError as error:
            raise CotuneError(f"{error}\nVivado's log and reports are in {folder}") from error

    def read(self, products: Files) -> Routed:
        fmax_mhz = self._timing(products).fmax_mhz(self.board.clock_mhz)
        part = Bitfile.parse(products[vivado.BITSTREAM]).part
        if device_of(part) != device_of(self.board.part):
            raise ValueError(f"the bitstream is for {part}, not for {self.board.part}")
        used = vivado_reports.read_utilization(products[vivado.UTILIZATION_REPORT])
        return Routed(products, round(fmax_mhz, 2), Resources(**used))  # type: ignore[arg-type]

    def _timing(self, products: Files) -> vivado_reports.Timing:
        timing = vivado_reports.read_timing(products[vivado.TIMING_REPORT])
        if failure := timing.failure(self.board.clock_mhz):
            raise ValueError(failure)
        return timing


class Trellis:
    link = BRIDGE
    register_base = 0
    products: tuple[str, ...] = (trellis.BITSTREAM, trellis.REPORT)
    how_to_finish = (
        "To make the bitstream, build again with Yosys and nextpnr installed "
        "(`pip install 'cotune[synth]'`) and without --no-bitstream."
    )
    how_to_load = (
        f"Load it with `openFPGALoader -b ulx3s {{folder}}/{trellis.BITSTREAM}` or your board's "
        "own loader, then run `cotune deploy {folder} --device serial:PORT`."
    )

    def __init__(self, board: Board, clock_mhz: float) -> None:
        trellis.device_options(board.part)
        self.board = as_built(board.at_clock(clock_mhz))

    def rtl(self, config: SocConfig) -> Rtl:
        return ecp5_rtl(config, self.board)

    def scripts(self, core: CoreConfig) -> dict[str, str]:
        return {trellis.CONSTRAINTS: trellis.constraints(self.board)}

    def is_installed(self) -> bool:
        return trellis.is_installed()

    def run(self, sources: Mapping[str, str], folder: Path) -> Routed:
        folder = trellis.implement(sources, self.board)
        paths = [folder / name for name in self.products]
        try:
            products = {path.name: path.read_bytes() for path in paths if path.exists()}
            return replace(self.read(products), folder=folder)
        except ValueError as error:
            raise CotuneError(f"{error}\nThe slowest path is in {folder / trellis.LOG}") from error

    def read(self, products: Files) -> Routed:
        report, clock_mhz = products[trellis.REPORT], self.board.clock_mhz
        fmax_mhz = trellis.fmax_mhz(report)
        if fmax_mhz < clock_mhz:
            raise ValueError(
                f"the design misses timing at {clock_mhz:g} MHz, and reaches {fmax_mhz:.1f}; "
                f"build again with --clock-mhz {int(fmax_mhz)}"
            )
        return Routed(products, round(fmax_mhz, 2), trellis.resources(report))


PRODUCTS = {*Vivado.products, *Trellis.products}
