"""The ISA tests published as riscv-tests."""

from pathlib import Path

import pytest
import pythondata_cpu_ibex

from tests.hw.core.programs import FLOAT, HALT, INTEGER, link, run

VENDOR = Path(pythondata_cpu_ibex.data_location) / "vendor"
SUITES = VENDOR / "riscv-tests" / "isa"
INCLUDES = [Path(__file__).parent, SUITES / "macros" / "scalar", VENDOR / "riscv-test-env"]
LEFT_OUT = {"breakpoint"}  # needs the debug specification's trigger registers


def cases(suite, core):
    paths = sorted(path for path in (SUITES / suite).glob("*.S") if path.stem not in LEFT_OUT)
    return [pytest.param(path, core, id=f"{suite}-{path.stem}") for path in paths]


def exit_code(source, core):
    sources = {"test.S": source, "halt.h": f"#define HALT {HALT}\n"}
    return run(link(sources, core.isa, INCLUDES), core).execution.exit_code


@pytest.mark.parametrize(
    ("path", "core"),
    [
        *cases("rv32ui", INTEGER),
        *cases("rv32um", INTEGER),
        *cases("rv32mi", INTEGER),
        *cases("rv32uf", FLOAT),
    ],
)
def test_passes(path, core):
    assert exit_code(f'#include "{path}"\n', core) == 0


def test_a_wrong_result_is_reported_with_its_case():
    source = """
        #include "riscv_test.h"
        #include "test_macros.h"
        RVTEST_CODE_BEGIN
        TEST_RR_OP(7, add, 3, 1, 1)
        TEST_PASSFAIL
        RVTEST_CODE_END
    """
    assert exit_code(source, INTEGER) == 7
