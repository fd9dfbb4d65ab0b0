"""A first program for a freshly loaded design: does it reach memory, and does it multiply?

A memory port of the wrong width, or a multiplier that the tools mapped wrongly, gives wrong
numbers and no other sign. The program is plain RV32IM, and ends in a loop that the watchdog stops.
"""

import itertools
import struct
from typing import List, Tuple

from cotune_host.device import Device
from cotune_host.errors import BoardError

MEMORY_BYTES = 0x2000
_LOG, _RECORDS, _CYCLE_LIMIT = 0x3E0, 0x400, 20_000
_OPERANDS = (1, 0xFFFFFFFF, 0x80000000, 0x0001FFFF, 0x9E3779B9, 0x6A09E667)
# Two operands, then what the program makes of them: both again, and the four products.
_RECORD = struct.Struct("<8I")
_PRODUCTS = ("mul", "mulh", "mulhsu", "mulhu")  # in the order of their funct3
_ZERO, _POINTER, _COUNT, _A, _B, _RESULT = 0, 10, 11, 12, 13, 14
_LOAD, _IMMEDIATE, _STORE, _REGISTER, _BRANCH = 0x03, 0x13, 0x23, 0x33, 0x63
_FENCE = 0x0FF0000F  # without it the last stores would stay in the write buffer
_WORD, _EQUAL, _NOT_EQUAL, _MULTIPLY = 2, 0, 1, 1


def self_test(device: Device) -> None:
    """Raises `BoardError` if a result is wrong. It overwrites the first `MEMORY_BYTES`."""
    pairs = list(itertools.product(_OPERANDS, repeat=2))
    words = _program(len(pairs))
    device.write(0, struct.pack(f"<{len(words)}I", *words))
    device.write(_RECORDS, b"".join(_RECORD.pack(a, b, *[0] * 6) for a, b in pairs))
    device.execute(0, log_address=_LOG, cycle_limit=_CYCLE_LIMIT)
    records = _RECORD.iter_unpack(device.read(_RECORDS, len(pairs) * _RECORD.size))
    for (a, b), record in zip(pairs, records):
        if record[:4] != (a, b, a, b):
            raise BoardError(
                "self-test failed: the core did not copy words in memory correctly; "
                "check the clock and the width of the memory port"
            )
        for name, found, expected in zip(_PRODUCTS, record[4:], _products(a, b)):
            if found != expected:
                raise BoardError(
                    f"self-test failed: {name} of {a:#x} and {b:#x} gave {found:#x}, not "
                    f"{expected:#x}; the multipliers are mapped wrongly or the clock is too fast"
                )


def _products(a: int, b: int) -> Tuple[int, ...]:
    signed_a, signed_b = (value - (value >> 31 << 32) for value in (a, b))
    products = (a * b, signed_a * signed_b >> 32, signed_a * b >> 32, a * b >> 32)
    return tuple(product % (1 << 32) for product in products)


def _program(records: int) -> List[int]:
    body = [_immediate(_LOAD, _WORD, _A, _POINTER, 0), _immediate(_LOAD, _WORD, _B, _POINTER, 4)]
    body += [_store(_A, 8), _store(_B, 12)]
    for funct3 in range(len(_PRODUCTS)):
        body.append(_MULTIPLY << 25 | _B << 20 | _A << 15 | funct3 << 12 | _RESULT << 7 | _REGISTER)
        body.append(_store(_RESULT, 16 + 4 * funct3))
    body += [_add(_POINTER, _POINTER, _RECORD.size), _add(_COUNT, _COUNT, -1)]
    start = [_add(_POINTER, _ZERO, _RECORDS), _add(_COUNT, _ZERO, records)]
    loop = [*body, _branch(_NOT_EQUAL, _COUNT, -4 * len(body))]
    return [*start, *loop, _FENCE, _branch(_EQUAL, _ZERO, 0)]


def _immediate(opcode: int, funct3: int, target: int, source: int, value: int) -> int:
    return (value & 0xFFF) << 20 | source << 15 | funct3 << 12 | target << 7 | opcode


def _add(target: int, source: int, value: int) -> int:
    return _immediate(_IMMEDIATE, 0, target, source, value)


def _store(source: int, offset: int) -> int:
    """`offset` is below 32."""
    return source << 20 | _POINTER << 15 | _WORD << 12 | offset << 7 | _STORE


def _branch(funct3: int, source: int, offset: int) -> int:
    """Compares `source` with zero."""
    high = (offset >> 12 & 1) << 6 | offset >> 5 & 0x3F
    low = offset & 0x1E | offset >> 11 & 1
    return high << 25 | source << 15 | funct3 << 12 | low << 7 | _BRANCH
