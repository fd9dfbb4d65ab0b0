"""The extensions that each instruction set plugs into the pipeline."""

from cotune_hw.bus import MemoryPort
from cotune_hw.config import CoreConfig
from cotune_hw.core.extension import Extension
from cotune_hw.core.fpu import FloatUnit
from cotune_hw.core.streams.unit import StreamUnit
from cotune_hw.core.vector.float_link import LinkedFloatUnit
from cotune_hw.core.vector.unit import VectorUnit


def extensions_of(config: CoreConfig, port: MemoryPort) -> list[Extension]:
    """Where two claim an instruction, the later one decides."""
    if config.has_streams:
        streams = StreamUnit(config, port)
        return [streams.floats, streams]
    if config.has_vectors and config.has_floats:
        floats = LinkedFloatUnit()
        return [floats, VectorUnit(config, floats)]
    if config.has_vectors:
        return [VectorUnit(config, None)]
    return [FloatUnit()] if config.has_floats else []
