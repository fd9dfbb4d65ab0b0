"""Prints the table of search strategies in docs/design/tuning.md.

    python -m benchmarks.strategies MODELS_FOLDER

Every schedule of six layers is simulated whole, once. The strategies are then replayed against
those cycles, without and with the trials of a default search on the other networks' layers.
"""

import argparse
import math
import os
import statistics
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from cotune.measuring.effort import Deadline
from cotune.readers import read_network
from cotune.software_tuning import Tuner
from cotune.software_tuning.bench import Bench
from cotune.software_tuning.cost_models import MODELS
from cotune.software_tuning.learning import LayerSearch, Observation, Settings, run_searches
from cotune.software_tuning.search import search
from cotune.workers.executor import Executor
from cotune_hw.bus import MemoryTiming
from cotune_hw.config import CoreConfig
from cotune_sw.kernels import Schedule

LAYERS = {
    "kws_dscnn_int8": ("depthwise1", "conv2"),
    "resnet8_int8": ("conv8", "conv9"),
    "vww_mobilenet_int8": ("depthwise1", "conv5"),
}
SEEDS = range(5)


@dataclass(frozen=True)
class Replay(Bench):
    network: str = ""
    cycles: Mapping[Schedule, int] = field(default_factory=dict, compare=False)

    def probe(self, schedule: Schedule, most_cycles: float = math.inf) -> float | None:
        return self.cycles[schedule] if self.cycles[schedule] <= most_cycles else None

    def excess(self, schedule: Schedule) -> float:
        return self.cycles[schedule] / min(self.cycles.values()) - 1


def whole_cycles(work: tuple[Bench, Schedule]) -> int:
    bench, schedule = work
    return bench.run(schedule, bench.geometry.output_shape).cycles


def measure_all(models: Path, executor: Executor) -> Iterator[Replay]:
    tuner = Tuner(CoreConfig(), MemoryTiming(), executor)
    for network, names in LAYERS.items():
        for layer in read_network(models / f"{network}.tflite").layers:
            if layer.name in names:
                space = (bench := tuner.bench(layer)).schedules()
                cycles = executor.map(whole_cycles, [(bench, it) for it in space])
                yield Replay(
                    **vars(bench), network=network, cycles=dict(zip(space, cycles, strict=True))
                )


def replay(bench: Replay, settings: Settings, experience: Sequence[Observation]) -> LayerSearch:
    found = LayerSearch(bench, settings)
    run_searches([found], experience, Executor(1), Deadline())
    return found


def print_table(benches: Sequence[Replay]) -> None:
    def row(label: str, cells: Sequence[object]) -> None:
        print(f"| {label} | {' | '.join(map(str, cells))} |", flush=True)

    row("", [f"{it.network.partition('_')[0]} {it.name}" for it in benches])
    print("|---" * (len(benches) + 1) + "|")
    row("schedules", [len(it.cycles) for it in benches])
    row("trials", [LayerSearch(it, Settings()).budget for it in benches])
    row("`exhaustive`, cycles", [f"{min(it.cycles.values()):,}" for it in benches])
    row("the rough count's first", [f"{it.excess(it.schedules()[0]):.1%}" for it in benches])
    row("`explore`'s own search", [f"{it.excess(search(it)):.1%}" for it in benches])
    trials = {it: list(replay(it, Settings(), ()).tried.values()) for it in benches}
    for strategy in (*MODELS, "random"):
        for transfer in (False, True)[: 1 + (strategy in MODELS)]:
            cells = []
            for bench in benches:
                others = [it for it in benches if transfer and it.network != bench.network]
                experience = [trial for other in others for trial in trials[other]]
                found = (replay(bench, Settings(strategy, None, it), experience) for it in SEEDS)
                excess = [bench.excess(it.leaders()[0]) for it in found]
                cells.append(f"{statistics.median(excess):.1%} ({max(excess):.1%})")
            row(f"`{strategy}`" + ", with transfer" * transfer, cells)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("models", type=Path)
    parser.add_argument("--jobs", type=int)
    options = parser.parse_args()
    with Executor(options.jobs) as pool:
        measured = list(measure_all(options.models, pool))
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["COTUNE_CACHE"] = scratch  # replayed trials stay out of the real store
        print_table(measured)
