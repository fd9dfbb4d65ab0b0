"""From a board's RTL to its bitstream."""

import abc
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from cotune.boards.link import Link
from cotune_bitstreams.board import Board, Resources
from cotune_hw.config import CoreConfig

Files = Mapping[str, bytes]


@dataclass(frozen=True)
class Routed:
    """A bitstream that met timing, with its reports."""

    files: Files
    fmax_mhz: float
    resources: Resources
    folder: Path | None = None  # in the cache, if a tool left it there


@dataclass(frozen=True)
class Toolchain(abc.ABC):
    name: ClassVar[str]
    products: ClassVar[tuple[str, ...]]  # the bitstream's name, then the reports'
    how_to_finish: ClassVar[str]

    board: Board  # with the clock that it will really have
    link: Link

    @staticmethod
    @abc.abstractmethod
    def check(board: Board) -> None:
        """Raises `ValueError` for a board that it cannot build for."""

    @abc.abstractmethod
    def scripts(self, core: CoreConfig) -> dict[str, str]: ...

    @abc.abstractmethod
    def is_installed(self) -> bool: ...

    @abc.abstractmethod
    def run(self, sources: Mapping[str, str], folder: Path) -> Routed:
        """It may work in `folder`. Raises `CotuneError` if a tool fails or timing is missed."""

    @abc.abstractmethod
    def read(self, products: Files) -> Routed:
        """Raises `ValueError` unless they are whole, and timing was met."""

    def products_in(self, folder: Path) -> Files:
        return {it: (folder / it).read_bytes() for it in self.products if (folder / it).exists()}
