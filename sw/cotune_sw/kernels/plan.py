"""Kernels, registered for a pair of operator and core extension."""

from __future__ import annotations

import abc
import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, TypeVar

from cotune_hw.config import CoreConfig
from cotune_sw.kernel import Kernel
from cotune_sw.kernels.schedule import SCALAR, Naive, Rescaling, Schedule, Unrolled
from cotune_sw.operators import Convolution, Operator, Window

WARMING_VALUES = 1024  # after so many, a kernel's tables are in the cache

Op = TypeVar("Op", bound=Operator)
Sch = TypeVar("Sch", bound=Schedule)


class Grain(NamedTuple):
    """From `least` outputs on, each further `step` outputs along an axis cost the same."""

    step: int
    least: int


Grains = tuple[Grain | None, ...]


def tile_grain(window: Window, axis: int, tile: int) -> Grain:
    """Whole tiles of rows or columns, with an output between those that read padding."""
    sides = window.padding[2 * axis : 2 * axis + 2]
    return Grain(tile, max(tile, 1 + sum(math.ceil(it / window.stride[axis]) for it in sides)))


def filter_grain(operator: Convolution, step: int) -> Grain | None:
    """Whole blocks of `step` filters, in each group."""
    step *= operator.groups
    has_enough = operator.groups == 1 or len(operator.weights) >= 4 * step
    return Grain(step, step) if has_enough else None


def even_parts(size: int, most: int) -> int:
    """The length of the fewest equal parts, none over `most`, that cover `size`."""
    return -(-size // -(-size // most))


class Plan(abc.ABC, Generic[Op, Sch]):
    """An operator under a schedule. If they do not suit, it or its kernel raises `Unsupported`."""

    def __init__(self, operator: Op, schedule: Sch) -> None:
        self.operator, self.schedule = operator, schedule

    @abc.abstractmethod
    def kernel(self) -> Kernel: ...

    def rough_cycles(self) -> float:
        """For ordering schedules and sizing slices; no reported figure rests on it."""
        return self.operator.rough_cycles

    def fewest_cycles(self) -> int:
        """A lower bound, for a core that starts at most one instruction a cycle."""
        return 0

    def grains(self) -> Grains:
        """For the rows, columns and channels of the output, as seen. None cannot be sliced."""
        return None, None, None

    def cost_shares(self) -> dict[str, float]:
        """What the rough count is made of, for a learned cost model."""
        return {"inner loops": self.fewest_cycles() / self.rough_cycles()}


@dataclass(frozen=True)
class Specialiser(Generic[Op]):
    """The kernels of one operator on one extension."""

    plans: Mapping[type[Schedule], Callable[[Op, Any], Plan]]  # scalar ones include `Naive`
    # Scalar schedules are legal, and the most promising first. An extension's may be neither.
    schedules: Callable[[Op, CoreConfig], Iterable[Schedule]]
    # The next two count only in a scalar specialiser, and then for every extension.
    # The operator with the shape that loops see. The bytes are the same.
    as_seen: Callable[[Op], Op] = lambda operator: operator
    # The cheapest exact rescaling. It is all that a schedule's legality owes to constants.
    rescaling: Callable[[Op], Rescaling] = lambda operator: "general"


SPECIALISERS: dict[tuple[type[Operator], str], Specialiser] = {}


def register(operator: type[Op], specialiser: Specialiser[Op], extension: str = SCALAR) -> None:
    """Every operator needs a scalar specialiser."""
    SPECIALISERS[operator, extension] = specialiser


class UnrolledPlan(Plan[Op, Naive | Unrolled]):
    """A kernel whose one choice is how many values a turn of its loop covers."""

    @classmethod
    def specialiser(cls, **traits: Any) -> Specialiser[Op]:
        unrolled = [Unrolled(8), Unrolled(4)]
        return Specialiser({Naive: cls, Unrolled: cls}, lambda operator, core: unrolled, **traits)

    @property
    def unroll(self) -> int | None:
        """None asks for plain loops."""
        return self.schedule.unroll if isinstance(self.schedule, Unrolled) else None


class RowPlan(UnrolledPlan[Op]):
    """One whose operator crops to fewer rows, which all cost the same."""

    def grains(self) -> Grains:
        _, width, channels = self.operator.output_shape
        least = max(WARMING_VALUES // (width * channels), 2)
        return Grain(8 if least > 8 else 1, least), None, None
