"""What the specialisers assume about the core. A wrong number costs speed, never correctness."""

from cotune_sw.operators import DType

# Registers for a block's values. The integer file also loses sp, gp, tp and the block's pointers.
REGISTERS = {DType.INT8: 28, DType.FLOAT32: 32}
IMMEDIATE_BYTES = 4096  # the span of addresses that loads reach from one pointer

# Cycles from an instruction to the first that can use its result without waiting.
LOAD_LATENCY = 2
MULTIPLY_LATENCY = 2
FLOAT_LATENCY = 5

INSTRUCTION_CACHE_BYTES = 8192
DATA_CACHE_BYTES = 16384
DATA_CACHE_WAYS = 2
MISS_CYCLES = 30
# The caches fetch the next line ahead, so a stream that is read slowly enough rarely waits.
MISS_CYCLES_PER_BYTE = 0.3
STREAM_CYCLES_PER_BYTE = 0.05
