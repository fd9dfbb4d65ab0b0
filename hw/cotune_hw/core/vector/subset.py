"""The RVV 1.0 instructions that the vector unit runs, for its decoder and the firmware check."""

from collections.abc import Iterator
from enum import IntEnum
from typing import NamedTuple

from cotune_hw.core.isa import Opcode


class Operation(IntEnum):
    """What a lane does. For those below 8, the value is the scalar ALU's funct3."""

    ADD = 0
    SHIFT_LEFT = 1
    MINIMUM = 2
    MAXIMUM = 3
    XOR = 4
    SHIFT_RIGHT = 5
    OR = 6
    AND = 7
    SUBTRACT = 8
    MOVE = 9
    LOAD = 10
    STORE = 11
    SHIFT_RIGHT_SIGNED = 13
    MULTIPLY = 16
    MULTIPLY_HIGH = 17
    MULTIPLY_ADD = 18
    FLOAT_MINIMUM = 20
    FLOAT_MAXIMUM = 21
    FLOAT_ADD = 24
    FLOAT_SUBTRACT = 25
    FLOAT_MULTIPLY = 26
    FLOAT_MULTIPLY_ADD = 27


class Category(IntEnum):
    """The funct3 of an instruction in the OP-V opcode."""

    IVV = 0
    FVV = 1
    MVV = 2
    IVI = 3
    IVX = 4
    FVF = 5
    MVX = 6
    CONFIGURE = 7


class Widths(IntEnum):
    """How the sizes of an instruction's elements follow from SEW."""

    WORDS = 0  # SEW must be 32
    EXTEND = 1  # bytes to words
    NARROW = 2  # twice SEW to SEW
    MEMORY = 3  # the instruction gives the size


class Encoding(NamedTuple):
    name: str
    pattern: str  # from bit 31 down; a dash is any bit
    operation: Operation | None  # None sets vl and vtype
    widths: Widths = Widths.WORDS

    @property
    def mask(self) -> int:
        return int(self.pattern.replace("0", "1").replace("-", "0"), 2)

    @property
    def match(self) -> int:
        return int(self.pattern.replace("-", "0"), 2)


MEMORY_WIDTHS = {8: 0b000, 16: 0b101, 32: 0b110}  # funct3 of a load or store, by element bits

_ANY = "-----"
_INTEGER = (
    ("vadd", 0b000000, "IVV IVX IVI", Operation.ADD),
    ("vsub", 0b000010, "IVV IVX", Operation.SUBTRACT),
    ("vmin", 0b000101, "IVV IVX", Operation.MINIMUM),
    ("vmax", 0b000111, "IVV IVX", Operation.MAXIMUM),
    ("vand", 0b001001, "IVV IVX IVI", Operation.AND),
    ("vor", 0b001010, "IVV IVX IVI", Operation.OR),
    ("vxor", 0b001011, "IVV IVX IVI", Operation.XOR),
    ("vmv.v", 0b010111, "IVV IVX IVI", Operation.MOVE),
    ("vsll", 0b100101, "IVV IVX IVI", Operation.SHIFT_LEFT),
    ("vsrl", 0b101000, "IVV IVX IVI", Operation.SHIFT_RIGHT),
    ("vsra", 0b101001, "IVV IVX IVI", Operation.SHIFT_RIGHT_SIGNED),
    ("vmul", 0b100101, "MVV MVX", Operation.MULTIPLY),
    ("vmulh", 0b100111, "MVV MVX", Operation.MULTIPLY_HIGH),
    ("vmacc", 0b101101, "MVV MVX", Operation.MULTIPLY_ADD),
)
_FLOAT = (
    ("vfadd", 0b000000, "FVV FVF", Operation.FLOAT_ADD),
    ("vfsub", 0b000010, "FVV FVF", Operation.FLOAT_SUBTRACT),
    ("vfmin", 0b000100, "FVV FVF", Operation.FLOAT_MINIMUM),
    ("vfmax", 0b000110, "FVV FVF", Operation.FLOAT_MAXIMUM),
    ("vfmv.v", 0b010111, "FVF", Operation.MOVE),
    ("vfmul", 0b100100, "FVV FVF", Operation.FLOAT_MULTIPLY),
    ("vfmacc", 0b101100, "FVV FVF", Operation.FLOAT_MULTIPLY_ADD),
)


def subset(has_floats: bool) -> list[Encoding]:
    """None is masked: bit 25 is always set."""
    return [
        Encoding("vsetvli", _pattern("0" + "-" * 16, Category.CONFIGURE, Opcode.OP_V), None),
        Encoding("vsetivli", _pattern("11" + "-" * 15, Category.CONFIGURE, Opcode.OP_V), None),
        *_loads_and_stores(),
        Encoding(
            "vsext.vf4",
            _arithmetic(0b010010, Category.MVV, vs1="00101"),
            Operation.ADD,
            Widths.EXTEND,
        ),
        Encoding(
            "vnsra.wi",
            _arithmetic(0b101101, Category.IVI),
            Operation.SHIFT_RIGHT_SIGNED,
            Widths.NARROW,
        ),
        *(
            _word_form(name, funct6, Category[category], operation)
            for name, funct6, categories, operation in (*_INTEGER, *_FLOAT * has_floats)
            for category in categories.split()
        ),
    ]


def is_vector_instruction(word: int) -> bool:
    """Whether it belongs to RVV, within the subset or not."""
    opcode, width = word & 0x7F, word >> 12 & 7
    is_memory = opcode in (Opcode.LOAD_FP, Opcode.STORE_FP) and width not in (1, 2, 3, 4)
    return is_memory or opcode == Opcode.OP_V


def _loads_and_stores() -> Iterator[Encoding]:
    for bits, width in MEMORY_WIDTHS.items():
        for name, opcode, operation in (
            ("vle", Opcode.LOAD_FP, Operation.LOAD),
            ("vse", Opcode.STORE_FP, Operation.STORE),
        ):
            pattern = _pattern(f"000000100000{_ANY}", width, opcode)
            yield Encoding(f"{name}{bits}.v", pattern, operation, Widths.MEMORY)


def _word_form(name: str, funct6: int, category: Category, operation: Operation) -> Encoding:
    operands = category.name[1:].lower()
    if operation is Operation.MOVE:
        return Encoding(f"{name}.{operands[1]}", _arithmetic(funct6, category, "00000"), operation)
    return Encoding(f"{name}.{operands}", _arithmetic(funct6, category), operation)


def _arithmetic(funct6: int, category: Category, vs2: str = _ANY, vs1: str = _ANY) -> str:
    return _pattern(f"{funct6:06b}1{vs2}{vs1}", category, Opcode.OP_V)


def _pattern(upper_bits: str, funct3: int, opcode: Opcode) -> str:
    return f"{upper_bits}{funct3:03b}{_ANY}{opcode:07b}"
