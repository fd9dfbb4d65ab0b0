from dataclasses import replace

import numpy as np
import pytest

from cotune.basis import Basis
from cotune.measuring import measure, simulation
from cotune.measuring.checking import WrongResult
from cotune.readers import read_network
from cotune.software_tuning import Tuner, bench
from cotune.workers.executor import Executor
from cotune_hw.bus import MemoryTiming
from cotune_hw.config import CoreConfig
from cotune_sw.kernels import generate
from tests.cotune.software_tuning.benches import bench_of
from tests.operators import addition, convolution, dense, depthwise, layer, pool, reshape, softmax
from tests.sw.kernels.rtl import ISAS, run


@pytest.fixture
def compiles(monkeypatch, tmp_path):
    """Empties the results store, and lists the programs that are then compiled."""
    monkeypatch.setattr("cotune.store.tables.cache_dir", lambda: tmp_path)
    built, build = [], simulation.build_firmware
    monkeypatch.setattr(simulation, "build_firmware", lambda *it: built.append(it) or build(*it))
    return built


def tune(layers, method=Tuner.tune):
    core = CoreConfig(ISAS[layers[0].operator.dtype])
    return method(Tuner(core, MemoryTiming(), Executor(1)), layers)


def test_every_layer_gets_a_figure_and_a_repeat_compiles_nothing(compiles):
    layers = [
        layer(convolution((8, 8, 4), 8, seed=0), "first"),
        layer(convolution((8, 8, 4), 8, seed=1), "twin"),
        layer(pool("maxpool", (8, 8, 8)), "pool"),
        layer(reshape((4, 4, 8)), "flatten"),
        layer(softmax((1, 1, 5)), "softmax"),
    ]
    tuned = tune(layers)
    assert tuned["first"] == tuned["twin"]
    assert tuned["flatten"].cycles == 0
    assert all(it.basis is Basis.COMPOSED for it in tuned.values())
    assert all(it.instructions <= it.cycles <= it.naive_cycles for it in tuned.values())
    assert tuned["first"].cycles < tuned["first"].naive_cycles / 3
    with_own_weights = run(layers[1].operator, [tuned["twin"].schedule]).total.cycles
    assert tuned["twin"].cycles == pytest.approx(with_own_weights, rel=0.02)

    compiles.clear()
    assert tune(layers) == tuned
    assert tune(layers, Tuner.choose) == {name: it.schedule for name, it in tuned.items()}
    assert not compiles


def test_an_interrupted_run_keeps_its_measurements(compiles, monkeypatch):
    layers = [layer(addition((16, 16, 16)))]

    def interrupt_the_second(*arguments):
        if compiles:
            raise KeyboardInterrupt
        return measure.measure_step(*arguments)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(bench, "measure_step", interrupt_the_second)
        tune(layers)
    tune(layers)
    kernels = [tasks[0][1] for tasks, *_ in compiles]
    assert len(set(kernels)) == len(kernels) > 1


def test_a_wrong_output_is_an_error_that_names_the_layer(compiles, monkeypatch):
    def corrupt(operator, schedule):
        return generate(replace(operator, weights=-operator.weights), schedule)

    monkeypatch.setattr(bench, "generate", corrupt)
    with pytest.raises(WrongResult, match="classifier"):
        tune([layer(dense(16, 4), "classifier")])


def test_a_layer_that_needs_general_rescaling_gets_a_schedule_that_it_can_use():
    usual = dense(16, 4)
    unusual = replace(usual, bias=np.int32([2**30, 0, 0, 0]))
    chosen = tune([layer(usual, "usual"), layer(unusual, "unusual")], Tuner.choose)
    run(unusual, [chosen["unusual"]])


@pytest.mark.parametrize(
    ("operator", "cycles_per_mac"),
    [
        (convolution((8, 8, 32), 16), 1.0),
        (convolution((8, 8, 64), 16, 1), 2.6),
        (depthwise((10, 10, 32), activation="relu"), 4.5),
        (convolution((8, 8, 16), 16, dtype="float32"), 1.6),
        (convolution((512, 512, 1), 1, 3, dtype="float32"), 2.0),
        *(
            pytest.param(
                convolution((512, 512, 1), 1, it, dtype="float32"), 2.0, marks=pytest.mark.slow
            )
            for it in (5, 7, 9)
        ),
    ],
)
def test_cycles_of_the_most_promising_schedule(operator, cycles_per_mac):
    layer_bench = bench_of(operator)
    assert layer_bench.time(layer_bench.schedules()[0]).cycles <= cycles_per_mac * operator.macs


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "most_cycles"),
    [("kws_dscnn_int8", 7.5e6), ("resnet8_int8", 17e6), ("resnet8_float32", 21e6)],
)
def test_cycles_of_whole_networks(models, model, most_cycles):
    layers = read_network(models / f"{model}.tflite").layers
    chosen = tune(layers, Tuner.choose)
    timings = (
        bench_of(it.operator).time(chosen[it.name])
        for it in layers
        if it.operator.type != "reshape"
    )
    assert sum(it.cycles for it in timings) <= most_cycles
