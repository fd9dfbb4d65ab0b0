"""The scripts for Vivado, and running it."""

import logging
import shutil
import subprocess
from collections.abc import Mapping
from importlib import resources
from pathlib import Path

from amaranth import Shape
from amaranth.lib.wiring import In

from cotune_bitstreams.board import Board
from cotune_bitstreams.shell.registers import TOP_MODULE
from cotune_bitstreams.shell.rtl import SOC_FILE, TOP_FILE
from cotune_hw import axi3
from cotune_hw.config import CoreConfig, clock_pins
from cotune_hw.control import CONTROL_PINS
from cotune_hw.export import SOC_MODULE

logger = logging.getLogger(__name__)

SCRIPT, CONSTRAINTS = "build.tcl", "cotune.xdc"
BITSTREAM, TIMING_REPORT, UTILIZATION_REPORT = "cotune.bit", "timing.rpt", "utilization.rpt"
ARGUMENTS = ("-mode", "batch", "-source", SCRIPT)
FASTEST_MHZ = 250  # of the processing system's fabric clocks
_JITTER_SHARE = (
    0.03  # of the period, as in the constraints that Vivado writes for its own PS7 block
)
_PROGRAM, _LOG = "vivado", "output.log"


def scripts(board: Board, core: CoreConfig) -> dict[str, str]:
    """The constraints and both scripts, by file name."""
    import jinja2

    pins = [
        (name, "input" if pin.flow == In else "output", Shape.cast(pin.shape).width)
        for name, pin in (CONTROL_PINS | axi3.MASTER_PINS).items()
    ]
    period_ns = round(1000 / board.clock_mhz)  # a whole number of the 1000 MHz PLL's periods
    values = {
        "part": board.part,
        "clock_mhz": board.clock_mhz,
        "period_ns": period_ns,
        "jitter_ns": period_ns * _JITTER_SHARE,
        "top": TOP_MODULE,
        "soc": SOC_MODULE,
        "soc_file": SOC_FILE,
        "sources": (SOC_FILE, TOP_FILE),
        "pins": pins,
        "script": SCRIPT,
        "constraints": CONSTRAINTS,
        "clocks": clock_pins(core),
        "bitstream": BITSTREAM,
        "timing_report": TIMING_REPORT,
        "utilization_report": UTILIZATION_REPORT,
    }
    folder = resources.files("cotune_bitstreams.zynq") / "templates"
    environment = jinja2.Environment(undefined=jinja2.StrictUndefined, keep_trailing_newline=True)
    return {
        name: environment.from_string((folder / f"{name}.j2").read_text("utf-8")).render(values)
        for name in (CONSTRAINTS, SCRIPT, "block_design.tcl", "block_design.v")
    }


def is_installed() -> bool:
    return shutil.which(_PROGRAM) is not None


def implement(sources: Mapping[str, str], folder: Path) -> int:
    """Writes `sources` to `folder`, runs the script there, and returns Vivado's exit status."""
    for name, text in sources.items():
        (folder / name).write_text(text, encoding="utf-8")
    program = Path(shutil.which(_PROGRAM) or _PROGRAM).absolute()
    logger.info("Running Vivado, which takes many minutes; its log is %s", folder / _LOG)
    with (folder / _LOG).open("wb") as log:
        return subprocess.call(
            [program, *ARGUMENTS], cwd=folder, stdin=subprocess.DEVNULL, stdout=log, stderr=log
        )


def errors(folder: Path) -> str:
    """The first errors in the log of `implement`, or else its end."""
    lines = (folder / _LOG).read_text("utf-8", errors="replace").splitlines()
    return "\n".join([line for line in lines if line.startswith("ERROR")][:10] or lines[-10:])
