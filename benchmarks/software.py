"""Tunes networks in software, then runs each whole on the RTL to check the sum of its layers.

    uv run python benchmarks/software.py NETWORK...

Tuning times mean something only with an empty COTUNE_CACHE.
"""

import os
import sys

from cotune.executor import Executor
from cotune.readers import read_network
from cotune.simulation import Program
from cotune.tuning import Tuner
from cotune_hw.bus import MemoryTiming
from cotune_hw.config import CoreConfig, SocConfig
from cotune_sims.build import build_model
from cotune_sw.firmware import Task
from cotune_sw.kernels import generate
from cotune_sw.layers import Step
from cotune_sw.operators import DType

LONGEST_RUN_CYCLES = 100_000_000


def cpu_seconds() -> float:
    """With the compiler's."""
    return sum(os.times()[:4])


def measure(path: str) -> str:
    network, timing = read_network(path), MemoryTiming()
    is_float = network.inputs[0].dtype is DType.FLOAT32
    config = SocConfig(CoreConfig("rv32imf" if is_float else "rv32im"))
    build_model(config)
    start = cpu_seconds()
    tuned = Tuner(config.core, timing, Executor(jobs=1)).tune(network.layers)
    seconds = cpu_seconds() - start
    cycles = sum(tuned[it.name].cycles * it.output.count for it in network.layers)
    naive = sum(tuned[it.name].naive_cycles * it.output.count for it in network.layers)
    whole = "not run"
    if cycles <= LONGEST_RUN_CYCLES:
        tasks = tuple(
            Task(Step((it,)), generate(it.operator, tuned[it.name].schedule))
            for it in network.layers
        )
        run = Program(tasks, network.inputs, network.outputs, config, timing).run()
        whole = f"{run.total.cycles:,}"
    return f"| {network.name} | {naive:,} | {cycles:,} | {whole} | {seconds:.0f} |"


if __name__ == "__main__":
    print("| network | naive | tuned | tuned, run whole | tuning, CPU s |\n|---|---|---|---|---|")
    for argument in sys.argv[1:]:
        print(measure(argument), flush=True)
