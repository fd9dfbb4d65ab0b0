"""Tiles of a blend. Each has a table of taps, which say where in its input a pixel looks."""

import math

import numpy as np

from cotune_hw.mover.parameters import MoverParameters
from cotune_hw.mover.registers import TAP, TILE_BYTES, Operation
from cotune_sw.drivers.boxes import Extent, box
from cotune_sw.drivers.commands import Operand
from cotune_sw.drivers.mover.jobs import Blend
from cotune_sw.drivers.mover.tiles import Box, Run, Tile, lanes_of
from cotune_sw.drivers.mover.tiling import Cut, cut_tiles
from cotune_sw.kernel import Unsupported
from cotune_sw.shapes import Loop, Shape

_TAP_BYTES = 8


def blend_tiles(design: MoverParameters, blend: Blend) -> tuple[list[Tile], bytes]:
    """With the tables of taps, which the tiles find at the start of the constants."""
    lanes = lanes_of(design, Operation.BLEND)
    shape = Shape(len(blend.rows.places), len(blend.columns.places), blend.input_shape.channels)
    taps = blend.rows.places.shape[1] * blend.columns.places.shape[1]
    tables: list[bytes] = []

    def tile(cut: Cut) -> Tile:
        rows, columns, channels = cut
        pixels, depth = len(rows) * len(columns), len(channels)
        if pixels * taps * _TAP_BYTES > TILE_BYTES:
            raise Unsupported("a tile has too many taps")
        (y, y_weights), (x, x_weights) = (
            (it.places[part.start : part.stop], it.weights[part.start : part.stop])
            for it, part in ((blend.rows, rows), (blend.columns, columns))
        )
        inputs = [range(int(it.min()), int(it.max()) + 1) for it in (y, x)]
        offsets = np.add.outer((y - y.min()) * len(inputs[1]), x - x.min()).astype(np.int64) * depth
        weights = np.multiply.outer(y_weights, x_weights).astype(np.int64)
        words = offsets << TAP["offset"].offset | weights & (1 << TAP["weight"].width) - 1
        tables.append(words.transpose(0, 2, 1, 3).astype("<i8").tobytes())

        source, extent = box(blend.input_shape, inputs[0], inputs[1], channels, 1, blend.gaps.input)
        target, written = box(shape, rows, columns, channels, 1, blend.gaps.output)
        loads = [
            Box(Operand(source, "input0"), extent),
            Box(Operand(len(tables) - 1, "constants"), Extent(len(tables[-1])), second=True),
        ]
        loops = (
            Loop(taps, (0, 0, _TAP_BYTES)),
            Loop(math.ceil(depth / lanes), (lanes, lanes, 0)),
            Loop(pixels, (depth, 0, taps * _TAP_BYTES)),
        )
        run = Run(Operation.BLEND, (0, 0, 0), loops, lanes, (depth - 1) % lanes + 1)
        return Tile(loads, [run], Box(Operand(target, "output"), written))

    # Until here a table's place is its number. Only those of the chosen tiles are kept, each once.
    offsets: dict[bytes, int] = {}
    tiles, size = [], 0
    for each in cut_tiles(shape, tile, design.port):
        image, table = each.loads
        if (words := tables[table.place.offset]) not in offsets:
            offsets[words], size = size, size + len(words)
        table = table._replace(place=Operand(offsets[words], "constants"))
        tiles.append(each._replace(loads=[image, table]))
    return tiles, b"".join(offsets)
