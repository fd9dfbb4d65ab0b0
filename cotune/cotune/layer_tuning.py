"""`cotune.tune`: the software kernels of a network's layers, and what tuning gains."""

from collections.abc import Mapping, Sequence
from os import PathLike

from cotune.cotuner.candidate import NO_ACCELERATOR
from cotune.cotuner.target import Target
from cotune.deployment.hardware import SIMULATOR, Folders, Hardware, is_board, run_checked
from cotune.errors import InputError
from cotune.executor import Executor
from cotune.measure import isolate
from cotune.network import Network
from cotune.options import public_errors, read_target
from cotune.progress import Progress, silent
from cotune.readers import read_network
from cotune.readers.problems import not_one_of
from cotune.readers.settings import InputShape, Samples
from cotune.reference import sample_inputs
from cotune.results import TunedRow, Tuning
from cotune.simulation import Program
from cotune.tuning.bench import Bench
from cotune.tuning.geometry import Geometry
from cotune.tuning.tuner import STAGE, TunedLayer, tune_layers
from cotune_hw.config import SocConfig
from cotune_sw.firmware import Task
from cotune_sw.kernels import Schedule, generate, naive_schedule
from cotune_sw.layers import Layer, Step
from cotune_sw.memory_plan import is_alias

_DEVICE_TRIALS = 8


def tune(
    path: str | PathLike[str],
    *,
    layer: str | None = None,
    trials: int | None = None,
    board: str | PathLike[str] = "pynq-z2",
    dtype: str | None = None,
    input_shape: InputShape | None = None,
    calibrate: Samples | None = None,
    core: str | None = None,
    device: str = SIMULATOR,
    builds: Folders = (),
    jobs: int | None = None,
    progress: Progress = silent,
) -> Tuning:
    """Tunes each layer that runs code, or the one named.

    The options are those of `cotune tune`. Raises `InputError` for a bad file or option, and
    `CotuneError` for any other failure, such as a trial whose output is wrong.
    """
    if trials is not None and trials < 1:
        raise InputError(f"--trials is {trials}; it must be at least 1")
    on_board = is_board(device, builds, SIMULATOR)
    with public_errors(), Executor(jobs) as executor:
        network = read_network(path, dtype, input_shape, calibrate)
        layers = _layers(network, layer)
        if on_board:
            hardware = Hardware(device, builds, board, core=core)
            target = hardware.target(network)
            tuned = _on_device(layers, target, hardware, trials or _DEVICE_TRIALS, progress)
        elif trials is None:
            target = read_target(network, board, None, core)
            tuned = tune_layers(layers, target.core, target.board.memory, executor, progress)
        else:
            target = read_target(network, board, None, core)
            tuned = _with_trials(layers, target, trials, executor, progress)
    rows = tuple(_row(it, tuned[it.name]) for it in layers)
    return Tuning(network.name, target.core.isa, rows, network.notes)


def _layers(network: Network, name: str | None) -> list[Layer]:
    layers = [layer for layer in network.layers if not is_alias(Step((layer,)))]
    if name is not None and name not in (names := [layer.name for layer in layers]):
        raise InputError(not_one_of("layer to tune", name, names))
    return [layer for layer in layers if name in (None, layer.name)]


def _row(layer: Layer, tuned: TunedLayer) -> TunedRow:
    figures = {name: value for name, value in vars(tuned).items() if name != "schedule"}
    return TunedRow(layer.name, layer.operator.type, repr(tuned.schedule), **figures)


def _bench(layer: Layer, target: Target) -> Bench:
    return Bench(layer.name, Geometry.of(layer.operator), target.core, target.board.memory)


def _with_trials(
    layers: Sequence[Layer], target: Target, trials: int, executor: Executor, progress: Progress
) -> Mapping[str, TunedLayer]:
    work = [(_bench(layer, target), trials) for layer in layers]
    tuned: dict[str, TunedLayer] = {}
    progress(STAGE, 0, len(work))
    for index, result in executor.as_completed(_try_in_order, work):
        tuned[layers[index].name] = result
        progress(STAGE, len(tuned), len(work))
    return tuned


def _try_in_order(work: tuple[Bench, int]) -> TunedLayer:
    bench, trials = work
    plain = naive_schedule(bench.outline)
    timings = {
        it: bench.time(it) for it in (min(bench.schedules()[:trials], key=bench.probe), plain)
    }
    schedule = min(timings, key=lambda it: timings[it].cycles)
    best, naive = timings[schedule], timings[plain]
    return TunedLayer(
        schedule, best.cycles, naive.cycles, best.instructions, best.basis, naive.basis
    )


def _on_device(
    layers: Sequence[Layer], target: Target, hardware: Hardware, trials: int, progress: Progress
) -> Mapping[str, TunedLayer]:
    tuned: dict[str, TunedLayer] = {}
    for layer in layers:
        progress(STAGE, len(tuned), len(layers))
        plain = naive_schedule(layer.operator)
        firmwares = {
            schedule: _alone(layer, schedule, target).compile(hardware.memory_bytes)
            for schedule in (plain, *_bench(layer, target).schedules()[:trials])
        }
        counts = {}
        with hardware.hold(
            NO_ACCELERATOR, max(it.size_bytes for it in firmwares.values())
        ) as device:
            for schedule, firmware in firmwares.items():
                device.write_segments(firmware.segments)
                counts[schedule] = run_checked(
                    device, firmware, sample_inputs(firmware.inputs)
                ).total
        best = min(counts, key=lambda schedule: counts[schedule].cycles)
        figures = (counts[best].cycles, counts[plain].cycles, counts[best].instructions)
        tuned[layer.name] = TunedLayer(best, *figures, hardware.basis, hardware.basis)
    return tuned


def _alone(layer: Layer, schedule: Schedule, target: Target) -> Program:
    task = Task(isolate(Step((layer,)), 1), generate(layer.operator, schedule))
    return Program.alone(task, SocConfig(target.core), target.board.memory)
