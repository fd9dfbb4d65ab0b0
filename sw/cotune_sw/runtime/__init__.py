"""The little that runs around the kernels: start-up, the trap handler and `cotune.h`."""

import functools
import struct
from dataclasses import dataclass
from importlib import resources

from cotune_hw.coprocessor import OPCODE, Operation

# The stack lies at the bottom of memory, so that an overflow is a bus error and corrupts nothing.
STACK_BYTES = 8192
TRAP_ADDRESS = STACK_BYTES
TRAP_RECORD = struct.Struct("<III")
TRAP_EXIT_CODE = 1

_TRAP_CAUSES = {
    0: "misaligned jump",
    1: "instruction access fault",
    2: "illegal instruction",
    3: "breakpoint",
    4: "misaligned load",
    5: "load access fault",
    6: "misaligned store",
    7: "store access fault",
    11: "environment call",
}
_CAUSES_WITH_ADDRESS = (0, 1, 4, 5, 6, 7)


@dataclass(frozen=True)
class Trap:
    """What the trap handler leaves at `TRAP_ADDRESS`."""

    cause: int
    program_counter: int
    address: int

    def __str__(self) -> str:
        cause = _TRAP_CAUSES.get(self.cause, f"cause {self.cause}")
        if self.cause in _CAUSES_WITH_ADDRESS:
            return f"{cause} at address {self.address:#x}"
        return cause


@functools.cache
def runtime_sources() -> dict[str, str]:
    """The files that every program is compiled with, by name."""
    return {name: _render(name) for name in ("cotune.h", "runtime.c")}


def linker_script(entry: int) -> str:
    return _render("link.ld", entry=entry)


def _render(name: str, **values: int) -> str:
    import jinja2

    text = resources.files(__name__).joinpath(f"{name}.j2").read_text(encoding="utf-8")
    template = jinja2.Template(text, undefined=jinja2.StrictUndefined, keep_trailing_newline=True)
    return template.render(
        opcode=OPCODE,
        operation=Operation,
        stack_top=STACK_BYTES,
        trap_address=TRAP_ADDRESS,
        trap_exit_code=TRAP_EXIT_CODE,
        **values,
    )
