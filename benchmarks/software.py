"""Tunes networks in software, then runs each whole on the RTL to check the sum of its layers.

uv run python benchmarks/software.py NETWORK...
"""

import sys

from cotune.measuring.simulation import Program
from cotune.readers import read_network
from cotune.software_tuning import Tuner
from cotune.workers.executor import Executor
from cotune_hw.bus import MemoryTiming
from cotune_hw.config import CoreConfig, SocConfig
from cotune_sw.firmware import Task
from cotune_sw.kernels import generate
from cotune_sw.layers import Step
from cotune_sw.operators import DType

LONGEST_RUN_CYCLES = 100_000_000


def measure(path: str, executor: Executor) -> str:
    network, timing = read_network(path), MemoryTiming()
    is_float = network.inputs[0].dtype is DType.FLOAT32
    config = SocConfig(CoreConfig("rv32imf" if is_float else "rv32im"))
    tuned = Tuner(config.core, timing, executor).tune(network.layers)
    cycles = sum(tuned[it.name].cycles * it.output.count for it in network.layers)
    naive = sum(tuned[it.name].naive_cycles * it.output.count for it in network.layers)
    whole = worst = "not run"
    if cycles <= LONGEST_RUN_CYCLES:
        tasks = tuple(
            Task(Step((it,)), generate(it.operator, tuned[it.name].schedule))
            for it in network.layers
        )
        run = Program(tasks, network.inputs, network.outputs, config, timing).run()
        whole = f"{run.total.cycles:,}"
        sliced = [
            (
                abs(tuned[layer.name].cycles - step.cycles),
                tuned[layer.name].error_cycles,
                step.cycles,
            )
            for layer, step in zip(network.layers, run.steps, strict=True)
            if tuned[layer.name].error_cycles
        ]
        worst = f"{max((miss / total for miss, _, total in sliced), default=0):.1%}"
        worst += f", {sum(miss <= bar for miss, bar, _ in sliced)} of {len(sliced)}"
    return f"| {network.name} | {naive:,} | {cycles:,} | {whole} | {worst} |"


if __name__ == "__main__":
    print("| network | naive | tuned | run whole | sliced layers: worst error, within their bar |")
    print("|---" * 5 + "|")
    with Executor() as pool:
        for argument in sys.argv[1:]:
            print(measure(argument, pool), flush=True)
