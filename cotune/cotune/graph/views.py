"""Arrays that are not in memory yet: for each element, the place where it can be found."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cotune.graph.nodes import Encoding
from cotune_sw.layers import Tensor
from cotune_sw.operators import Copy, Move

Source = Tensor | np.ndarray  # an array holds constants, and is flat


@dataclass(frozen=True, eq=False)
class View:
    """`index` counts through the sources, laid end to end. They all have one encoding."""

    sources: tuple[Source, ...]
    index: np.ndarray
    encoding: Encoding
    type: str = "transpose"  # of the layer that would put it in memory

    @staticmethod
    def of(source: Source, shape: tuple[int, ...], encoding: Encoding) -> View:
        return View((source,), _counting(math.prod(shape)).reshape(shape), encoding)

    @staticmethod
    def moved(function: Callable[..., np.ndarray], views: Sequence[View]) -> View:
        if len(views) == 1 == len(views[0].sources):
            return replace(views[0], index=function(views[0].index))
        sources = {id(source): source for view in views for source in view.sources}
        starts = dict(zip(sources, _starts(list(sources.values())), strict=True))
        index = function(*(view._renumbered(starts) for view in views))
        return replace(views[0], sources=tuple(sources.values()), index=index)._pruned()

    @property
    def shape(self) -> tuple[int, ...]:
        return self.index.shape

    @property
    def tensors(self) -> list[Tensor]:
        return [source for source in self.sources if isinstance(source, Tensor)]

    def map(self, function: Callable[[np.ndarray], np.ndarray]) -> View:
        return View.moved(function, [self])

    def constants(self) -> np.ndarray | None:
        """Its values, if none is computed."""
        return None if self.tensors else np.concatenate(self.sources)[self.index]  # type: ignore[arg-type]

    def in_memory(self) -> Tensor | None:
        """The tensor that holds just these values, in this order."""
        tensor = self._lone_tensor()
        return tensor if tensor and _counts_up(self.index.ravel()) else None

    def shuffled(self) -> Tensor | None:
        """The tensor that holds just these values, in any order."""
        tensor, flat = self._lone_tensor(), self.index.ravel("K")
        return tensor if tensor and (_counts_up(flat) or np.bincount(flat).max() == 1) else None

    def natural_axes(self) -> list[int]:
        """The order of axes in which it is read most nearly in sequence."""

        def step(axis: int) -> float:
            line: list[Any] = [size // 2 for size in self.shape]
            line[axis] = slice(None)
            steps = np.diff(self.index[tuple(line)])
            return float(np.median(np.abs(steps[steps != 0]))) if steps.any() else math.inf

        return sorted(range(len(self.shape)), key=step, reverse=True)

    def zeros(self) -> np.ndarray:
        """Where it holds a constant zero."""
        found = np.zeros(self.shape, bool)
        for source, start in zip(self.sources, _starts(self.sources), strict=True):
            if isinstance(source, np.ndarray) and (source == self.encoding.zero_point).all():
                found |= (start <= self.index) & (self.index < start + source.size)
        return found

    def copier(self, shape: tuple[int, ...]) -> Copy:
        """The operator that puts it in memory, reading `tensors`."""
        sizes = tuple(map(_size, self.tensors))
        return Copy(self.type, self.encoding.dtype, sizes, shape, tuple(self._moves()))

    def _moves(self) -> Iterator[Move]:
        flat, inputs = self.index.ravel(), iter(range(len(self.sources)))
        for source, start in zip(self.sources, _starts(self.sources), strict=True):
            targets = np.flatnonzero((start <= flat) & (flat < start + _size(source)))
            origin = next(inputs) if isinstance(source, Tensor) else source
            yield Move.of(origin, targets, flat[targets] - start)

    def _lone_tensor(self) -> Tensor | None:
        source, *others = self.sources
        is_lone = isinstance(source, Tensor) and not others and _size(source) == self.index.size
        return self.tensors[0] if is_lone else None

    def _owners(self) -> np.ndarray:
        return np.searchsorted(_starts(self.sources), self.index, "right") - 1

    def _renumbered(self, starts: dict[int, int]) -> np.ndarray:
        moves = np.array([starts.get(id(it), 0) for it in self.sources]) - _starts(self.sources)
        moves = moves.astype(np.int32)
        return np.asarray(self.index + (moves[self._owners()] if len(moves) > 1 else moves[0]))

    def _pruned(self) -> View:
        uses = np.bincount(np.ravel(self._owners()), minlength=len(self.sources))
        if uses.all() or not uses.any():
            return self
        sources = tuple(source for source, used in zip(self.sources, uses, strict=True) if used)
        starts = dict(zip(map(id, sources), _starts(sources), strict=True))
        return replace(self, sources=sources, index=self._renumbered(starts))


def _size(source: Source) -> int:
    return math.prod(source.shape)


def _starts(sources: Sequence[Source]) -> list[int]:
    *starts, total = np.cumsum([0, *map(_size, sources)]).tolist()
    if total >= 2**31:
        raise ValueError(f"it gathers from {total:,} values; the limit is 2**31")
    return starts


def _counting(size: int) -> np.ndarray:
    return np.arange(size, dtype=np.int32)


def _counts_up(flat: np.ndarray) -> bool:
    return np.array_equal(flat, _counting(flat.size))
