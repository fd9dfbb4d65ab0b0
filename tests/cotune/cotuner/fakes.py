"""Families and measurements that are simple arithmetic, so that the right ranking is known."""

import math
from dataclasses import dataclass, field, replace

from cotune.basis import Basis
from cotune.cotuner.candidate import with_measurements
from cotune.cotuner.plan import Price
from cotune.cotuner.screening import Request
from cotune.cotuner.search import Job
from cotune.cotuner.target import Target
from cotune.cotuner.workload import Workload
from cotune.families import base
from cotune.families.base import Estimate
from cotune.measuring.execution import Counts
from cotune.measuring.simulation import WholeRun
from cotune.network import Network
from cotune.progress import silent
from cotune.readers import read_board
from cotune.software_tuning import TunedLayer
from cotune.workers.executor import Executor
from cotune_bitstreams.board import Resources
from cotune_hw.config import CoreConfig
from cotune_sw.kernel import Unsupported
from cotune_sw.operators import Reshape
from tests import operators

SOFTWARE_CYCLES_PER_OPERATION = 4
BASE = Resources(lut=3000, ff=2000, dsp=4, bram=4)


def operations(layer):
    return layer.operator.macs or math.prod(layer.output.shape)


@dataclass(frozen=True)
class Design:
    family: str
    units: int

    def __str__(self):
        return f"{self.family}:{self.units}"


@dataclass(frozen=True)
class Family:
    """Each unit is one DSP and one operation a cycle. Units beyond `useful` gain almost nothing."""

    name: str
    types: tuple[str, ...]
    sizes: tuple[int, ...] = (4, 8, 15, 16, 32, 64, 128, 256)
    useful: int = 1000

    def takes(self, step):
        return True

    by_type = base.Family.by_type

    def designs(self, steps, dtype, fpga_family, parameters=""):
        return [
            Design(self.name, size) for size in ([int(parameters)] if parameters else self.sizes)
        ]

    def resources(self, design, fpga_family):
        return Resources(lut=50 * design.units, dsp=design.units)

    def estimates(self, design, step, memory):
        if step.head.operator.type not in self.types:
            raise Unsupported("not this family's kind of layer")
        speed = min(design.units, self.useful + design.units / 1000)
        return [Estimate(None, 100 + int(operations(step.head) / speed))]

    def parts(self, design):
        return None

    def peak_macs(self, design):
        return design.units


ARRAY = Family("array", ("conv", "dense"))
WINDOW = Family("window", ("depthwise",))


@dataclass
class Log:
    """By how much a design's measurements exceed its estimates, and its whole run their sum."""

    slowdown: dict[str, float] = field(default_factory=dict)
    whole_slowdown: dict[str, float] = field(default_factory=dict)
    tuned: list[str] = field(default_factory=list)
    measured: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Bench:
    planner: object
    target: Target
    log: Log

    def measure(self, candidates):
        self.log.measured += [it.accelerator.name for it in candidates]
        return [with_measurements(self.planner, it, self._prices(it)) for it in candidates]

    def run_whole(self, candidates, timing=None):
        return [replace(it, run=WholeRun(self._counts(it), 1)) for it in candidates]

    def cycles_on(self, candidate, memory):
        return candidate.cycles, candidate.basis

    def _counts(self, candidate):
        """Every step takes one cycle more than it did alone."""
        slowdown = self.log.whole_slowdown.get(candidate.accelerator.name, 1)
        return tuple(Counts(int(it.cycles * slowdown) + 1) for it in candidate.plan.placements)

    def _prices(self, candidate):
        slowdown = self.log.slowdown.get(candidate.accelerator.name, 1)
        return {
            step: Price(*[int(price.chained_cycles * slowdown)] * 2, Basis.SIMULATED)
            for step, price in candidate.prices.items()
        }


@dataclass(frozen=True, kw_only=True)
class FakeJob(Job):
    log: Log

    def tune(self, layers):
        layers = [layer for layer in layers if not isinstance(layer.operator, Reshape)]
        self.log.tuned += [layer.name for layer in layers]
        speed = self.target.core.lanes if self.target.core.has("zve32x") else 1
        cycles = {it: SOFTWARE_CYCLES_PER_OPERATION * operations(it) // speed for it in layers}
        return {
            layer: TunedLayer(None, it, 3 * it, it, Basis.COMPOSED, Basis.COMPOSED)
            for layer, it in cycles.items()
        }

    def bench(self, planner):
        return Bench(planner, self.target, self.log)


def network(*layers, outputs=None):
    made = {layer.output for layer in layers}
    inputs = dict.fromkeys(it for layer in layers for it in layer.inputs if it not in made)
    return Network("test", tuple(inputs), layers, outputs or (layers[-1].output,))


def independent(count=1, **operators_by_name):
    return network(
        *(operators.layer(it, name, count=count) for name, it in operators_by_name.items())
    )


def job(network, families=(ARRAY, WINDOW), *, dsp=176, share=True, named=(), slowdown=None):
    board = read_board("pynq-z2")
    budget = replace(board.default_budget, dsp=dsp)
    target = Target(board, CoreConfig(), budget, BASE, {it.name: it for it in families})
    requests = [Request(*it.split(":"), named=True) for it in named]
    requests = requests or [Request(it.name) for it in families]
    log = Log(slowdown or {})
    return FakeJob(Workload(network), target, requests, share, False, Executor(1), silent, log=log)


LAYERS = {
    "big": operators.convolution((32, 32, 16), 16),  # 2,359,296 MACs
    "small": operators.convolution((16, 16, 16), 16),  # 589,824
    "depthwise": operators.depthwise((32, 32, 16)),  # 147,456
    "softmax": operators.softmax((1, 1, 10)),
}
NETWORK = independent(**LAYERS)
SOFTWARE_CYCLES = 4 * (2_359_296 + 589_824 + 147_456 + 10)
