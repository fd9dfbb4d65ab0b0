"""Slices, concatenations and pads as views, against LiteRT on the RTL."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

import cotune
from cotune.basis import Basis
from cotune.cotuner.bench import Bench
from cotune.cotuner.candidate import predict
from cotune.cotuner.choices import read_designs, read_target
from cotune.cotuner.plan import FREE, Planner, Price
from cotune.cotuner.reconfiguration import plan_phases
from cotune.cotuner.screening import screen
from cotune.cotuner.views import predict_views
from cotune.cotuner.workload import Workload
from cotune.measuring.effort import Effort
from cotune.measuring.measure import isolate
from cotune.measuring.simulation import Program
from cotune.network.reference import sample_inputs
from cotune.progress import silent
from cotune.readers import read_network
from cotune.workers.executor import Executor
from cotune_sw.kernels import Naive
from cotune_sw.operators import Copy, Shape
from tests.hw.mover.test_design import DESIGN as GEMM
from tests.litert import ModelBuilder, run_litert
from tests.sw.drivers.stencil.test_driver import DESIGN as STENCIL


class Graph:
    """Images of one height and width, unless they are stacked or resized."""

    def __init__(self, seed=0, size=(5, 6), channels=5):
        self.model = ModelBuilder(seed=seed)
        self.input = self.model.input([1, *size, channels])

    def shape(self, tensor, channels=None):
        *outer, own = self.model.graph.tensors[tensor].shape
        return [*outer, channels or own]

    def result(self, shape, like=None):
        if like is None:
            return self.model.tensor(shape, float(self.model.random.uniform(0.04, 0.07)))
        return self.model.like(like, shape)

    def conv(self, source, filters, kernel=1, like=None):
        weights, _ = self.model.filters((filters, kernel, kernel, self.shape(source)[-1]))
        tensors = self.model.graph.tensors
        scales = np.multiply(
            tensors[weights].quantization.scale, tensors[source].quantization.scale
        )
        biases = self.model.constant(np.zeros(filters, np.int32), scales)
        result, strides = (
            self.result(self.shape(source, filters), like),
            {"strideW": 1, "strideH": 1},
        )
        operands = [source, weights, biases]
        return self.model.operator("CONV_2D", operands, result, "Conv2DOptions", **strides)

    def residual(self, source, kind="ADD", like=None):
        operands = [self.conv(source, self.shape(source)[-1], 3), source]
        operands = operands[:: self.model.random.choice([-1, 1])]
        result = self.result(self.shape(source), like)
        return self.model.operator(kind, operands, result, f"{kind.title()}Options")

    def slice(self, source, start, channels):
        shape = self.shape(source, channels)
        box = (self.model.constant(np.int32(it)) for it in ([0, 0, 0, start], shape))
        return self.model.operator("SLICE", [source, *box], self.result(shape, source))

    def split(self, source):
        halves = [
            self.result(self.shape(source, self.shape(source)[-1] // 2), source) for _ in "ab"
        ]
        operands = [self.model.constant(np.int32([3])), source]
        self.model.operator("SPLIT", operands, halves[0], "SplitOptions", numSplits=2)
        self.model.graph.operators[-1].outputs = halves
        return halves

    def join(self, *parts, axis=3):
        """Parts on other scales than the first's are requantised, as the converter has it."""
        tensors, shape = self.model.graph.tensors, self.shape(parts[0])
        parts = [
            it
            if tensors[it].quantization is tensors[parts[0]].quantization
            else self.model.operator("QUANTIZE", [it], self.result(self.shape(it), parts[0]))
            for it in parts
        ]
        shape[axis] = sum(self.shape(it)[axis] for it in parts)
        result = self.result(shape, parts[0])
        return self.model.operator(
            "CONCATENATION", parts, result, "ConcatenationOptions", axis=axis
        )

    def pad(self, source, before, after):
        margins = self.model.constant(np.int32([[0, 0]] * 3 + [[before, after]]))
        shape = self.shape(source, self.shape(source)[-1] + before + after)
        return self.model.operator("PAD", [source, margins], self.result(shape, source))

    def save(self, folder, *outputs):
        self.model.graph.outputs = list(outputs)
        return self.model.save(folder)


def random_graph(seed, folder):
    graph, random = Graph(seed), np.random.default_rng(seed)
    images = [graph.input, graph.conv(graph.input, 6)]

    def number(limit):
        return int(random.integers(limit))

    def pick():
        return images[-1 - min(number(len(images)), number(len(images)))]

    for _ in range(7):
        source, scale = pick(), random.choice([None, pick()])
        channels = graph.shape(source)[-1]
        kind = random.choice(["slice", "split", "join", "join", "pad", "residual"])
        if kind == "split" and channels % 2 == 0:
            made = graph.split(source)
        elif kind in ("slice", "split"):
            made = [graph.slice(source, start := number(channels), 1 + number(channels - start))]
        elif kind == "join" and channels < 16:
            parts = [source, graph.conv(pick(), 1 + number(9), like=source), pick()]
            made = [graph.join(*parts[: 2 + number(2)])]
        else:
            made = [graph.pad(source, number(2), 1 + number(4)) if kind == "pad" else source]
        if kind in ("residual", "pad") or random.random() < 0.3:
            reader = graph.residual(made[-1], random.choice(["ADD", "SUB"]), scale)
        else:
            reader = graph.conv(made[-1], 1 + number(9), like=scale)
        images += [*made, reader]
    tops = [graph.conv(pick(), 3, like=graph.input) for _ in range(2)]
    read = {it for operator in graph.model.graph.operators for it in operator.inputs}
    unread = [it for it in images if it not in read]
    return graph.save(folder, graph.join(*tops, axis=1 + number(3)), *dict.fromkeys(unread))


def repeated(network, count):
    def each(tensors):
        return tuple(replace(it, count=count) for it in tensors)

    layers = tuple(
        replace(it, inputs=each(it.inputs), output=replace(it.output, count=count))
        for it in network.layers
    )
    return replace(
        network, inputs=each(network.inputs), layers=layers, outputs=each(network.outputs)
    )


def planned(path, design, memory_bytes=None, count=1, copy_cycles=None):
    """The predicted plan with views, beside a core that is too slow to be given a choice."""
    workload = Workload(network := repeated(read_network(path), count))
    target = read_target(network, "pynq-z2", None, "rv32im")
    if memory_bytes:
        target = replace(target, board=replace(target.board, memory_bytes=memory_bytes))
    slow = Price(10**6, 10**6, Basis.PREDICTED, Naive())
    planner = Planner(
        workload, {it: FREE if it.operator.is_alias else slow for it in network.layers}
    )
    (screening,) = screen(workload, target, read_designs([str(design)]), True, silent)
    accelerator, prices = screening.options[0]
    if copy_cycles:
        dear = Price(copy_cycles, copy_cycles, Basis.PREDICTED)
        prices = prices | {it: dear for it in prices if isinstance(it.head.operator, Copy)}
    candidate = predict_views(predict(planner, accelerator, prices, None), target)
    return Bench(planner, target, Executor(1), silent, Effort()), candidate


def program_of(bench, candidate):
    """Screening keeps no schedules."""
    family, design = bench.target.families[candidate.accelerator.kind], candidate.accelerator.design

    def scheduled(placement):
        if not placement.in_hardware:
            return placement
        best = family.estimates(design, placement.running, bench.target.board.memory)[0]
        return placement._replace(price=replace(placement.price, schedule=best.schedule))

    placements = tuple(map(scheduled, candidate.plan.placements))
    return bench.program(replace(candidate, plan=replace(candidate.plan, placements=placements)))


def copies(candidate):
    """What became of each."""
    operators = (it.running.head.operator for it in candidate.plan.placements)
    return [
        "gone" if it.is_alias else "shrunk" if it.in_place else "whole"
        for it in operators
        if isinstance(it, Copy)
    ]


def assert_exact(path, program):
    inputs = sample_inputs(program.inputs)
    found = program.run(inputs=inputs).outputs.values()
    expected = run_litert(path, inputs.values(), list(ModelBuilder.load(path).graph.outputs))
    for ours, theirs in zip(found, expected, strict=True):
        assert np.array_equal(ours, theirs)


@pytest.mark.parametrize("design", [GEMM, STENCIL], ids=["gemm", "stencil"])
@pytest.mark.parametrize("seeds", [range(1), pytest.param(range(1, 9), marks=pytest.mark.slow)])
def test_random_graphs_match_litert(design, seeds, tmp_path, monkeypatch):
    """With every view that can run, whether it pays or not."""
    monkeypatch.setattr("cotune.cotuner.views._LEAST_GAIN_CYCLES", -(10**5))
    fates = Counter()
    for seed in seeds:
        bench, candidate = planned(path := random_graph(seed, tmp_path), design, copy_cycles=10**5)
        assert_exact(path, program_of(bench, candidate))
        fates.update(copies(candidate))
    assert fates["gone"] >= 2 * len(seeds) and bool(fates["shrunk"]) == (design == GEMM)


def bottleneck(folder):
    """As in a YOLOv8: half of a tensor takes a residual, and both join the whole."""
    graph = Graph(size=(8, 8))
    whole = graph.conv(graph.input, 14)
    joined = graph.join(whole, graph.residual(graph.split(whole)[1], like=whole))
    return graph.save(folder, graph.conv(joined, 3))


def test_each_concatenation_of_a_dense_block_lies_in_the_next(tmp_path):
    graph = Graph()
    joined = graph.conv(graph.input, 7)
    for _ in range(4):
        joined = graph.join(joined, graph.conv(joined, 3, like=joined))
    path = graph.save(tmp_path, joined)
    bench, candidate = planned(path, STENCIL)
    assert copies(candidate) == ["gone"] * 4
    assert_exact(path, program_of(bench, candidate))


def test_a_tensor_in_two_concatenations_is_copied_once(tmp_path):
    graph = Graph(size=(9, 8))
    shared = graph.conv(graph.input, 9)
    left, right = (graph.conv(graph.input, it, like=shared) for it in (51, 53))
    path = graph.save(tmp_path, graph.join(shared, left), graph.join(right, shared))
    bench, candidate = planned(path, GEMM)
    assert sorted(copies(candidate)) == ["gone", "shrunk"]
    program = program_of(bench, candidate)
    assert_exact(path, program)
    # As it is timed: alone, and twice in a row.
    (task,) = (it for it in program.tasks if it.kernel and isinstance(it.step.head.operator, Copy))
    Program.alone(task._replace(step=isolate(task.step, 2)), program.config, program.timing).run()


def test_a_view_that_costs_more_than_its_copy_is_not_made(tmp_path):
    graph = Graph(size=(16, 16), channels=1)
    parts = [graph.conv(graph.input, 1, like=graph.input) for _ in range(2)]
    _, candidate = planned(graph.save(tmp_path, graph.join(*parts)), GEMM)
    assert copies(candidate) == ["whole"] and candidate.dense_plan is None


def test_views_do_not_outgrow_a_small_memory(tmp_path):
    graph = Graph()
    first = graph.conv(graph.input, 8)
    middle = graph.conv(graph.conv(graph.conv(first, 90), 90), 4)
    path = graph.save(
        tmp_path, graph.conv(graph.join(first, graph.conv(middle, 40, like=first)), 1)
    )
    assert copies(planned(path, GEMM)[1]) == ["gone"]
    assert copies(planned(path, GEMM, memory_bytes=1 << 14)[1]) == ["whole"]


def test_each_instance_has_its_own_part_of_a_buffer(tmp_path):
    bench, candidate = planned(path := bottleneck(tmp_path), GEMM, count=3)
    assert copies(candidate) == ["gone", "gone"]
    program = program_of(bench, candidate)
    ((images,), (outputs,)) = sample_inputs(program.inputs).values(), program.run().outputs.values()
    for image, output in zip(images, outputs, strict=True):
        assert np.array_equal(output, run_litert(path, [image])[-1][0])


def test_a_slice_of_a_step_keeps_its_pitches(tmp_path):
    _, candidate = planned(bottleneck(tmp_path), GEMM)
    (step,) = (it.running for it in candidate.plan.placements if len(it.step.layers) == 2)
    part = isolate(step.cropped(Shape(3, 8, 4)), 1)
    assert [it.place.pitches for it in (*part.inputs, part.output)] == [(168, 21, 1)] * 3
    assert part.output.place.offset_bytes == 14


def test_only_a_design_that_is_never_swapped_out_has_views(tmp_path):
    path = bottleneck(tmp_path)
    bench, viewed = planned(path, GEMM)
    workload, dense = bench.planner.workload, viewed.without_views()
    (phase,) = plan_phases(workload, [dense, viewed], 0)
    assert phase.cycles == viewed.cycles < dense.cycles
    first, *others = dense.plan.placements
    placements = (first._replace(cycles=-(10**6)), *(it._replace(cycles=10**6) for it in others))
    rival = replace(dense, plan=replace(dense.plan, placements=placements, cycles=10**7))
    phases = plan_phases(workload, [rival, viewed], 0)
    assert phases[-1].cycles == dense.cycles - first.cycles


@pytest.mark.slow
def test_a_ranking_prices_the_steps_that_really_run(tmp_path, monkeypatch, own_store):
    monkeypatch.setattr("cotune.cotuner.bench._LONG_RUN_CYCLES", 0)
    options = {"core": "rv32im", "effort": "quick", "jobs": 1}
    path = bottleneck(tmp_path)
    result = cotune.explore(path, designs=[str(GEMM)], **options)
    winner = result.winner
    assert [it.cycles for it in result.layers if it.type in ("slice", "concatenate")] == [0, 0]
    assert sum(it.cycles for it in result.layers) == winner.cycles and winner.core_share == 0
    assert winner.composed_cycles == pytest.approx(winner.cycles, rel=0.03)
    assert winner.predicted_cycles == pytest.approx(winner.cycles, rel=0.1)
    assert result.verified.cycles_one_burst > winner.cycles
    inputs = sample_inputs(cotune.inspect(path).inputs)
    for choice in ({"overlap": True}, {"share": False}):
        run = cotune.run(path, inputs, design=str(GEMM), **choice, **options)
        assert np.array_equal(run.output, run_litert(path, inputs.values())[-1][0])
