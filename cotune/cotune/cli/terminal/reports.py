"""Prints each command's result."""

from collections.abc import Iterator

from rich.console import Console, RenderableType
from rich.table import Table
from rich.text import Text

from cotune.basis import Basis
from cotune.building.result import BuildResult
from cotune.cli.terminal.building import build_report
from cotune.cli.terminal.deployment import deployment_report
from cotune.cli.terminal.exploration import exploration_report
from cotune.cli.terminal.kits import conformance_report, kit_report
from cotune.cli.terminal.tuning import cache_report, tuning_report
from cotune.commands.cache import CacheReport
from cotune.commands.doctor import Diagnosis
from cotune.commands.inspect import Inspection
from cotune.conformance.result import Conformance
from cotune.deployment.results import Deployment
from cotune.kits.result import Kit
from cotune.reporting.layout import count, layer_table, milliseconds, plain, shorten, table
from cotune.results import Exploration, RunResult, Tuning
from cotune_sw.layers import Tensor
from cotune_sw.operators import DType


def print_report(
    result: BuildResult
    | CacheReport
    | Conformance
    | Diagnosis
    | Exploration
    | Inspection
    | Kit
    | RunResult
    | Tuning,
) -> None:
    console = Console(markup=False, highlight=False, emoji=False)
    match result:
        case BuildResult():
            parts = build_report(result)
        case CacheReport():
            parts = cache_report(result)
        case Conformance():
            parts = conformance_report(result)
        case Kit():
            parts = kit_report(result)
        case Deployment():
            parts = deployment_report(result)
        case Tuning():
            parts = tuning_report(result)
        case Diagnosis():
            parts = _diagnosis_report(result)
        case Exploration():
            parts = exploration_report(result)
        case Inspection():
            parts = _inspection_report(result)
        case RunResult():
            parts = _run_report(result)
    for part in parts:
        if isinstance(part, Table) and _has_room_for_padding(console, part):
            part.padding = (0, 1, 0, 0)
        console.print(part, soft_wrap=isinstance(part, Text) and bool(part.no_wrap))


def _has_room_for_padding(console: Console, part: Table) -> bool:
    return console.measure(part).maximum + len(part.columns) <= console.width


def _diagnosis_report(result: Diagnosis) -> Iterator[RenderableType]:
    yield table(
        ["tool", "purpose", "version"],
        ([tool.name, tool.purpose, tool.version or "missing"] for tool in result.tools),
    )
    yield ""
    yield from (f"{tool.name}: {tool.remedy}" for tool in result.missing)
    yield f"Cache: {result.cache_dir}"
    yield f"Installed tools: {result.tools_dir}"
    yield Text("Ready." if result.ready else "A required tool is missing.", "bold")


def _inspection_report(result: Inspection) -> Iterator[RenderableType]:
    yield Text(
        plain(f"{result.name}: {result.macs:,} MACs, {result.parameters:,} parameters"), "bold"
    )
    yield from (f"Input {_describe(tensor)}" for tensor in result.inputs)
    yield from (f"Output {_describe(tensor)}" for tensor in result.outputs)
    yield ""
    yield table(
        ["layer", "type", "output", ">count", ">MACs", ">parameters"],
        (
            [
                plain(layer.name),
                layer.type,
                "x".join(map(str, layer.output_shape)),
                count(layer.count) if layer.count > 1 else "",
                count(layer.macs or None),
                count(layer.parameters or None),
            ]
            for layer in result.layers
        ),
    )
    yield from (plain(f"Note: {note}") for note in result.notes)


def _describe(tensor: Tensor) -> str:
    instances = f"{tensor.count:,} of " if tensor.count > 1 else ""
    text = f"{plain(tensor.name)}: {instances}{'x'.join(map(str, tensor.shape))} {tensor.dtype}"
    if tensor.dtype is not DType.FLOAT32:
        text += f", scale {tensor.scale:.7g}, zero point {tensor.zero_point}"
    return text


def _run_report(result: RunResult) -> Iterator[RenderableType]:
    inputs = f"{result.inferences} input{'' if result.inferences == 1 else 's'}"
    if result.cycles is None or result.time_ms is None:
        yield f"Ran {inputs} on the NumPy reference."
    else:
        title = f"Design {result.design} beside {result.core}"
        yield Text(plain(title), "bold", no_wrap=True, overflow="ignore")
        yield layer_table(result.layers)
        where = "the board" if result.basis is Basis.BOARD else "RTL"
        yield f"Ran {inputs} on {where}, and every step matches the reference."
        yield (
            f"The first took {result.cycles:,} cycles ({result.basis}): "
            f"{milliseconds(result.time_ms)} ms, assuming "
            f"{result.cycles / result.time_ms / 1000:g} MHz."
        )
    for name, array in result.outputs.items():
        yield f"Output {shorten(name, 40)}: {array.dtype}, shape {array.shape}"
    yield from (plain(f"Note: {note}") for note in result.notes)
