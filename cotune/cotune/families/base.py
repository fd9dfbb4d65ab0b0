"""What the co-tuner asks of an accelerator family."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, Protocol, TypeVar

from cotune_bitstreams.board import Resources
from cotune_bitstreams.resources import Structure
from cotune_hw.bus import MemoryTiming
from cotune_hw.coprocessor import SlotDesign
from cotune_sw.kernel import Kernel
from cotune_sw.layers import Step
from cotune_sw.operators import DType

Design = TypeVar("Design", bound=SlotDesign)


@dataclass(frozen=True)
class Estimate:
    """One way to run one instance of a step, and the cycle model's figure for it."""

    schedule: Any  # a frozen dataclass of the family's own, whose `repr` identifies it
    cycles: int


class Family(Protocol[Design]):
    """A generator with its driver, sizing, cycle model and resource model."""

    name: str

    def designs(
        self, steps: Sequence[Step], dtype: DType, fpga_family: str, parameters: str = ""
    ) -> Iterable[Design]:
        """The designs worth screening for these steps, whatever the budget.

        `parameters` is what follows the colon in a design string; it fixes those that it names.
        Raises `ValueError` with the cause if they are impossible.
        """

    def resources(self, design: Design, fpga_family: str) -> Resources:
        """What the design adds to a system with an empty slot."""

    def estimates(self, design: Design, step: Step, memory: MemoryTiming) -> list[Estimate]:
        """The few most promising schedules, best first. Raises `Unsupported` if there is none."""

    def kernel(self, design: Design, step: Step, schedule: Any) -> Kernel:
        """The driver for this step. Raises `Unsupported` if a tile exceeds a buffer."""

    def peak_macs(self, design: Design) -> float:
        """Multiply-accumulates a cycle, for the compute bound."""


@dataclass(frozen=True)
class Sweep(Generic[Design]):
    """The designs that a resource model is fitted to, and those that only test it."""

    fitted: Sequence[Design]
    held_out: Sequence[Design]


class FittedFamily(Family[Design], Protocol):
    """A family whose resource model benchmarks/fit_resources.py fits.

    Its `resources` hands `structure` to `cotune_bitstreams.resources.slot_resources`.
    """

    def structure(self, design: Design, fpga_family: str) -> Structure:
        """The design's features, with the same names for every design of a number type."""

    def sweep(self, dtype: DType, fpga_family: str) -> Sweep[Design]:
        """Designs that vary each feature, and outnumber the features."""
