"""What `generate` returns. Field names are the keys of its JSON."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cotune.results import as_json
from cotune_bitstreams.board import Resources


@dataclass(frozen=True)
class Kit:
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

    def to_json(self) -> dict[str, Any]:
        """The object that `cotune generate --json` prints."""
        return as_json(self)
