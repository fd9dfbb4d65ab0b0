"""Holds compiled code to the vector unit's subset, so that a stray instruction never runs."""

from collections.abc import Iterator

import numpy as np

from cotune_hw.config import CoreConfig
from cotune_hw.core.vector.subset import is_vector_instruction, subset


def refused_instructions(address: int, code: bytes, isa: str) -> Iterator[str]:
    """Describes each vector instruction that the core lacks.

    An encoding does not show the vtype that it will meet, so the core traps on a wrong one.
    """
    core = CoreConfig(isa)
    known = [(it.mask, it.match) for it in subset(core.has("f")) if core.has("zve32x")]
    words, firsts = np.unique(np.frombuffer(code, "<u4"), return_index=True)
    for first, word in sorted(zip(firsts.tolist(), words.tolist(), strict=True)):
        if is_vector_instruction(word) and not any(word & mask == match for mask, match in known):
            yield f"{word:#010x} at {address + 4 * first:#x}"
