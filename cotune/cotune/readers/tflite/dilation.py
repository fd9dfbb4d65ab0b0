"""Puts a dilated convolution together again, which converters spell in three steps.

They spread the image over a batch, convolve that, and gather the result. As one layer it needs no
copies, and gives the same bits.
"""

from dataclasses import replace

import tflite

from cotune.graph import Value, recipes
from cotune.readers.tflite.moves import batch_to_space, block_layout
from cotune.readers.tflite.operators import CONVERTERS as COMPUTING
from cotune.readers.tflite.site import Converter, Site

_RESHAPES = ("RESHAPE", "SQUEEZE", "EXPAND_DIMS")
_PLAIN = {"Padding": tflite.Padding.VALID} | dict.fromkeys(
    ("StrideH", "StrideW", "DilationHFactor", "DilationWFactor"), 1
)


def _dilated(gather: Site) -> Value | None:
    convolve = _before(gather, "CONV_2D", "DEPTHWISE_CONV_2D")
    spread = convolve and _before(convolve, "SPACE_TO_BATCH_ND")
    if not convolve or not spread or not _PLAIN.items() <= convolve.operator.options.items():
        return None
    (blocks, margins), (gathered, crops) = block_layout(spread), block_layout(gather)
    source, parts = spread.operand(0), convolve.operand(0)
    # A sequence becomes an image by a new axis.
    added = [] if len(blocks) == 2 else [1 if parts.shape[1] == 1 else 2]
    ends = (spread.result, parts), (gather.operand(0), convolve.result)
    if blocks != gathered or source.encoding != parts.encoding or any(
        recipes.unsqueeze(gather.builder, outer, added, "").shape != inner.shape
        for outer, inner in ends
    ):  # fmt: skip
        return None
    # What is cropped from the result need not be computed.
    kept = [(a - c, b - d) for (a, b), (c, d) in zip(margins, crops, strict=True)]
    image = recipes.unsqueeze(gather.builder, gather.builder.pad(source, kept), added, "")
    rows, columns = [1, *blocks] if added == [1] else [*blocks, 1][:2]
    options = convolve.operator.options | {"DilationHFactor": rows, "DilationWFactor": columns}
    whole = replace(
        convolve,
        operator=replace(convolve.operator, options=options),
        value_of=lambda it: image if it is convolve.tensor(0) else convolve.value_of(it),
    )
    result = COMPUTING[convolve.operator.kind](whole)
    assert isinstance(result, Value)
    result = gather.builder.convert(result, convolve.encoding)
    return gather.builder.reshape(result, [n for i, n in enumerate(result.shape) if i not in added])


def _before(site: Site, *kinds: str) -> Site | None:
    """The operator that writes its first input, reshapes aside, if it is one of `kinds`."""
    writer = site.writers.get(site.tensor(0))
    while writer and writer.kind in _RESHAPES:
        writer = site.writers.get(writer.inputs[0])
    return replace(site, operator=writer) if writer and writer.kind in kinds else None


CONVERTERS: dict[str, Converter] = {
    "BATCH_TO_SPACE_ND": lambda site: _dilated(site) or batch_to_space(site)
}
