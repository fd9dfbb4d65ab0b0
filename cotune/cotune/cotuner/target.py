"""The system that a network is tuned for."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from cotune.cotuner.candidate import EMPTY, Accelerator, relative_size
from cotune.families import is_plugin
from cotune.families.base import Family
from cotune_bitstreams.board import Board, Resources
from cotune_hw.config import CoreConfig, SocConfig
from cotune_hw.verilog_slot import as_verilog


@dataclass(frozen=True)
class Target:
    """A board, a core, a budget, and the families that may fill the slot."""

    board: Board
    core: CoreConfig
    budget: Resources
    base_resources: Resources  # of the system with an empty slot
    families: Mapping[str, Family]
    rivals: tuple["Target", ...] = ()  # the same with other cores, under `--core auto`

    def on(self, board: Board) -> "Target":
        """The same on `board`, which may differ from this one's in clock and memory timing."""
        return replace(self, board=board, rivals=tuple(it.on(board) for it in self.rivals))

    def beside_core(self, accelerator: Accelerator) -> Accelerator:
        size = relative_size(self.base_resources, self.board.resources)
        return replace(accelerator, core=self.core, core_size=size)

    def empty_slot(self) -> Accelerator:
        return self.beside_core(replace(EMPTY, resources=self.base_resources))

    def soc(self, accelerator: Accelerator) -> SocConfig:
        """A plug-in's design becomes Verilog here, so no worker or cache key needs its code."""
        design = accelerator.design
        if design is not None and is_plugin(accelerator.kind):
            design = as_verilog(design)
        return SocConfig(accelerator.core or self.core, design)

    def peak_macs(self, accelerator: Accelerator) -> float | None:
        design = accelerator.design
        return self.families[accelerator.kind].peak_macs(design) if design else None

    def shortfall(self, resources: Resources) -> str:
        """Such as `120 dsp against a budget of 64`, or nothing if `resources` fit."""
        return ", ".join(
            f"{getattr(resources, name):,g} {name} "
            f"against a budget of {getattr(self.budget, name):,g}"
            for name in resources.exceeding(self.budget)
        )
