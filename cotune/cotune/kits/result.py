"""What `generate` returns. Field names are the keys of its JSON."""

from dataclasses import dataclass
from pathlib import Path

from cotune.results import Result
from cotune_bitstreams.board import Resources


@dataclass(frozen=True)
class Kit(Result):
    """A folder with one design's Verilog, driver and bench."""

    folder: Path
    design: str  # with every parameter
    dtype: str
    core: str | None  # of a whole system
    fpga_family: str
    resources: Resources | None  # None with neither a resource model nor Yosys
    resources_basis: str | None  # "predicted" or "synthesized"
    vectors: tuple[str, ...]
    files: tuple[str, ...]
    notes: tuple[str, ...]
