"""What a build folder says about its board."""

from dataclasses import replace

from cotune.boards import LINKS
from cotune.boards.link import Link
from cotune.readers import read_board
from cotune_bitstreams.board import Board
from cotune_host.manifest import BuildFolder


def board_of(build: BuildFolder) -> Board:
    """The board that the build was tuned for, at the build's clock."""
    manifest = build.manifest
    board = read_board(build.path / manifest.board_file if manifest.board_file else manifest.board)
    return replace(board, clock_mhz=manifest.clock_mhz)


def link_of(build: BuildFolder) -> Link:
    return LINKS[board_of(build).link]
