"""The report of `cotune evaluate`."""

from collections.abc import Iterator

from rich.console import RenderableType
from rich.text import Text

from cotune.commands.evaluate import Evaluation
from cotune.reporting.layout import plain, table

_MOST_LAYERS = 20


def evaluation_report(result: Evaluation) -> Iterator[RenderableType]:
    inputs = f"{result.inferences:,} input{'' if result.inferences == 1 else 's'}"
    where = "the NumPy reference" if result.design is None else f"design {result.design}"
    yield Text(plain(f"{result.network}: {inputs} on {where}"), "bold")
    if result.accuracy is not None:
        yield f"Accuracy: {result.accuracy:.2%}"
    if result.same_answers is not None:
        yield f"In float32: {result.float_accuracy:.2%}"
        yield f"Answers that match float32: {result.same_answers:.2%}"
    if result.layers:
        yield "\nThe outputs' error with one layer alone in int8, worst first:"
        shown, rest = result.layers[:_MOST_LAYERS], result.layers[_MOST_LAYERS:]
        yield table(["layer", ">error"], ([plain(it.name), f"{it.error:.2%}"] for it in shown))
        yield from [f"and {len(rest)} more, which --json lists"] if rest else []
    yield from (plain(f"Note: {note}") for note in result.notes)
