import re

import numpy as np
import pytest

from cotune.errors import CotuneError
from cotune.measuring.checking import WrongResult
from cotune.measuring.execution import Counts
from cotune.measuring.measure import measure_step
from cotune.measuring.simulation import Program
from cotune.network.reference import sample_inputs
from cotune_hw.bus import MemoryTiming
from cotune_hw.config import SocConfig
from cotune_sw.firmware import Task
from cotune_sw.kernel import Kernel
from cotune_sw.layers import Step
from tests import operators

SHAPE = (4, 4, 4)
LOOKUP = operators.table_lookup(SHAPE)


def kernel(before="", after=""):
    source = f"""
        static void STEP(void *output, const void *input0, const void *constants, void *scratch) {{
            {before}
            for (int i = 0; i < 64; i++)
                ((int8_t *)output)[i] = ((int8_t *)constants)[((int8_t *)input0)[i] + 128];
            {after}
        }}"""
    return Kernel(source, LOOKUP.table.tobytes())


def program(*kernels, count=1):
    """A layer for each kernel, and a reshape for each None. The first layer is an output too."""
    tasks, sources = [], ()
    for index, it in enumerate(kernels):
        operator = LOOKUP if it else operators.reshape(SHAPE)
        layer = operators.layer(operator, f"layer{index}", sources=sources, count=count)
        tasks.append(Task(Step((layer,)), it))
        sources = (layer.output,)
    outputs = (tasks[0].step.output, *sources)
    return Program(tuple(tasks), tasks[0].step.inputs, outputs, SocConfig(), MemoryTiming())


def test_steps_sum_to_the_total_and_a_reshape_is_free():
    network = program(None, kernel(), None, kernel(), kernel(), kernel(), None, count=3)
    run = network.run()
    (expected,) = sample_inputs(network.inputs).values()
    for _ in range(4):
        expected = LOOKUP.table[expected.astype(int) + 128]
    assert np.array_equal(run.outputs["layer6"], expected)
    assert sum(run.steps, Counts()) == run.total
    assert [step.cycles > 0 for step in run.steps] == [bool(it.kernel) for it in network.tasks]
    assert all(step.core == step.cycles >= step.instructions for step in run.steps)
    assert len(run.records) == 12


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ('__asm__ volatile(".word 0");', "trap, illegal instruction"),
        ("cotune_command(0, 0, 0);", "trap, illegal instruction"),
        ('__asm__ volatile("lw x0, 0x101(x0)");', "trap, misaligned load at address 0x101"),
        ('for (;;) __asm__ volatile("");', "still running after"),
        ("*(volatile int *)0x70000000 = 1; cotune_fence();", "bus error"),
        ("cotune_halt(7);", "exit code 7"),
    ],
)
def test_a_failure_names_the_layer_the_cause_and_the_program_counter(code, cause):
    network = program(kernel(), None, kernel(before=code), kernel(), count=2)
    firmware = network.compile()
    with pytest.raises(CotuneError, match=f"layer 'layer2': .*{cause}") as failure:
        network.run(firmware)
    program_counter = int(re.search(r"program counter (\w+)", str(failure.value))[1], 16)
    assert firmware.layout.entry < program_counter < firmware.size_bytes


def test_a_wrong_tensor_is_caught_though_its_buffer_is_reused():
    wrong = kernel(after="((int8_t *)output)[9] ^= 1;")
    with pytest.raises(WrongResult, match=r"'layer1'.* 1 of 64 values"):
        program(kernel(), wrong, kernel(), kernel(), kernel()).run()


def test_an_output_that_a_later_layer_overwrites_is_caught():
    with pytest.raises(WrongResult, match="'layer0' was overwritten"):
        program(kernel(), kernel(after="((int8_t *)input0)[0] ^= 1;")).run()


def test_a_measurement_is_recalled_only_for_the_same_kernel_and_memory(monkeypatch):
    def measure(name, code, timing):
        step = Step((operators.layer(LOOKUP, name),))
        return measure_step(step, code, SocConfig(), timing).cycles

    cycles = measure("first", kernel(), MemoryTiming())
    assert measure("first", kernel(), MemoryTiming(latency_cycles=50)) > cycles
    assert (
        measure("first", kernel(after="memset(scratch, 0, 0); cotune_fence();"), MemoryTiming())
        > cycles
    )
    monkeypatch.delattr(Program, "run")
    assert measure("renamed", kernel(), MemoryTiming()) == cycles
