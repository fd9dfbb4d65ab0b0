"""A bench for one operator."""

from cotune.software_tuning.bench import Bench
from cotune_hw.bus import MemoryTiming
from cotune_hw.config import CoreConfig
from tests.sw.kernels.rtl import ISAS


def bench_of(operator):
    return Bench.of("layer", operator, CoreConfig(ISAS[operator.dtype]), MemoryTiming())
