from dataclasses import replace

import pytest

from cotune_sw.firmware import TooLarge, build_firmware
from cotune_sw.kernel import Kernel
from cotune_sw.layers import Step
from tests import operators

HEAD = "static void STEP(void *output, const void *input0, const void *constants, void *scratch)"
SOFTWARE = Kernel(HEAD + " { memcpy(output, input0, 64); }")
QUEUED = Kernel(HEAD + " { cotune_command(1, output, constants); }", b"weights", queued=True)


def chain(kernels, names=None, count=1, memory_bytes=1 << 40):
    tasks, sources = [], ()
    for name, kernel in zip(names or "abcdefg", kernels, strict=False):
        layer = operators.layer(
            operators.table_lookup((4, 4, 4)), name, sources=sources, count=count
        )
        tasks.append((Step((layer,)), kernel))
        sources = (layer.output,)
    return build_firmware(tasks, tasks[0][0].inputs, sources, "rv32im", memory_bytes)


def test_a_fence_comes_only_between_queued_work_and_software():
    other_weights = replace(QUEUED, constants=b"other weights")
    firmware = chain([SOFTWARE, QUEUED, other_weights, SOFTWARE, QUEUED])
    definitions, _, main = firmware.sources["network.c"].partition("void cotune_main")
    calls = [word.partition("(")[0] for word in main.split() if word.startswith(("step", "cotune"))]
    assert " ".join(calls) == (
        "step_0 cotune_mark step_1 step_1 cotune_fence step_0 cotune_mark step_1 cotune_halt"
    )
    assert definitions.count(HEAD) == 2
    assert b"weights" not in firmware.elf
    assert [data for _, data in firmware.segments[:2]] == [b"weights", b"other weights"]


def test_layer_names_cannot_become_code():
    names = ["*/ #error no /*", "line\n#error no", "ends\\", "ünïcode??/"]
    hostile, tame = chain([SOFTWARE] * 4, names), chain([SOFTWARE] * 4)
    assert hostile.segments == tame.segments


@pytest.mark.parametrize(("count", "memory_bytes"), [(10**8, 1 << 40), (1000, 100_000)])
def test_a_network_beyond_the_address_space_or_the_memory_is_refused(count, memory_bytes):
    with pytest.raises(TooLarge, match=f"there are {min(memory_bytes, 1 << 32):,}"):
        chain([SOFTWARE], count=count, memory_bytes=memory_bytes)
