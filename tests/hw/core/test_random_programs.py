"""Random programs against unicorn."""

import numpy as np
import pytest

from cotune_hw.bus import MemoryPort
from cotune_hw.config import CoreConfig
from tests.hw.core.programs import FLOAT, INTEGER, emulate, run
from tests.hw.core.random_programs import FloatProgram, IntegerProgram
from tests.hw.core.timing import TIMINGS


def check(program, core, blocks=400, **options):
    image = program.image(blocks)
    runs = [run(image, core, timing, **options) for timing in TIMINGS]
    memory, instructions = emulate(image, runs[0].execution.program_counter)
    assert memory != image
    for result in runs:
        wrong = np.frombuffer(result.memory, np.uint8) != np.frombuffer(memory, np.uint8)
        assert [hex(address) for address in np.flatnonzero(wrong)[:8]] == []
        assert result.execution.instructions == instructions


@pytest.mark.parametrize("seed", range(6))
def test_integer_programs(seed):
    check(IntegerProgram(seed), INTEGER)


@pytest.mark.parametrize("seed", range(6))
def test_float_programs(seed):
    check(FloatProgram(seed), FLOAT)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(100, 112))
def test_long_float_programs(seed):
    check(FloatProgram(seed), FLOAT, blocks=2000)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(100, 112))
def test_long_integer_programs(seed):
    check(IntegerProgram(seed), INTEGER, blocks=2000)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(200, 210))
def test_small_direct_mapped_caches(seed):
    core = CoreConfig(instruction_cache_bytes=2048, data_cache_bytes=2048, data_cache_ways=1)
    check(IntegerProgram(seed), core)


@pytest.mark.slow
def test_a_128_bit_port():
    for seed in range(3):
        check(IntegerProgram(seed), INTEGER, port=MemoryPort(16))
