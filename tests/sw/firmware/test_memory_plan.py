import itertools

import numpy as np
import pytest

from cotune_sw.firmware.memory_plan import plan_memory
from cotune_sw.kernel import ALIGNMENT_BYTES
from cotune_sw.layers import Layer, Step, Tensor
from cotune_sw.operators import DType
from tests import operators


def tensor(name, size):
    return Tensor(name, (size,), DType.INT8)


def step(sources, output, operator=None):
    operator = operator or operators.table_lookup((1, 1, 1))
    return Step((Layer(output.name, operator, tuple(sources), output),))


def random_graph(seed):
    random = np.random.default_rng(seed)
    tensors, steps = [tensor("input", 700)], []
    for index in range(30):
        sources = [tensors[it] for it in random.integers(max(0, index - 5), index + 1, 2)]
        if random.random() < 0.25:
            output = tensor(f"t{index}", sources[0].size_bytes)
            steps.append(step(sources[:1], output, operators.reshape((1, 1, 1))))
        else:
            output = tensor(f"t{index}", int(random.integers(1, 3000)))
            steps.append(step(sources, output))
        tensors.append(output)
    return steps, tensors[:1], [tensors[10], tensors[-1]]


@pytest.mark.parametrize("seed", range(20))
def test_every_step_reads_what_was_written_and_the_ends_stay_intact(seed):
    steps, inputs, outputs = random_graph(seed)
    plan = plan_memory(steps, inputs, outputs)
    memory, values = np.zeros(plan.size_bytes, int), {}

    def place(it):
        return memory[plan.offsets[it.name] :][: it.size_bytes]

    place(inputs[0])[:] = values["input"] = -1
    for index, it in enumerate(steps, 1):
        if it.is_alias:
            values[it.output.name] = values[it.inputs[0].name]
        else:
            place(it.output)[:] = values[it.output.name] = index
        assert all((place(source) == values[source.name]).all() for source in it.inputs)
    for end in (*inputs, *outputs):
        assert place(end).tolist() == [values[end.name]] * end.size_bytes
    assert all(offset % ALIGNMENT_BYTES == 0 for offset in plan.offsets.values())


def test_a_long_chain_needs_two_buffers_besides_its_input():
    tensors = [tensor(f"t{index}", 4096) for index in range(50)]
    steps = [step([before], after) for before, after in itertools.pairwise(tensors)]
    assert len(set(plan_memory(steps, tensors[:1], tensors[-1:]).offsets.values())) == 3
