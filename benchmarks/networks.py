"""Explores networks in int8, and prints the tables of docs/results/networks.md.

python -m benchmarks.networks NETWORK... [--board BOARD] [--synthesize]
"""

import argparse
from collections.abc import Iterator
from dataclasses import asdict

import numpy as np

import cotune

HEADERS = ("network", "naive", "tuned", "winner", "cycles", "basis", "composed", "one burst")
HEADERS += ("speedup", "LUT", "DSP", "BRAM")


def cells(result: cotune.Exploration) -> list[str]:
    best, software, verified = result.winner, result.software, result.verified
    return [
        result.network,
        f"{software.naive_cycles:,}",
        f"{software.cycles:,}",
        best.design.partition(",")[0],
        f"{best.cycles:,}",
        best.basis,
        f"{best.composed_cycles / best.cycles - 1:+.1%}" if verified else "",
        f"{verified.cycles_one_burst:,}" if verified else "",
        f"{best.speedup:,.0f}×",
        *(f"{getattr(best.resources, name):,g}" for name in ("lut", "dsp", "bram")),
    ]


def prediction_errors(result: cotune.Exploration) -> Iterator[float]:
    """Of the accelerators that were measured."""
    for row in result.ranking:
        if row.predicted_cycles and row.basis != "predicted":
            yield abs(row.predicted_cycles / row.cycles - 1)


def details(path: str, result: cotune.Exploration, synthesize: bool) -> Iterator[str]:
    yield f"- {result.network}: `{result.winner.design}`"
    yield f"  prediction errors: {', '.join(f'{it:.1%}' for it in prediction_errors(result))}"
    if synthesize:
        checked = cotune.explore(path, board=result.board.name, dtype="int8", synthesize=True)
        yield f"  model: {asdict(result.winner.resources)}"
        yield f"  Yosys: {asdict(checked.winner.resources)} {' '.join(checked.notes)}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("networks", nargs="+")
    parser.add_argument("--board", default="pynq-z2")
    parser.add_argument("--synthesize", action="store_true")
    options = parser.parse_args()
    print(f"| {' | '.join(HEADERS)} |\n{'|---' * len(HEADERS)}|")
    errors: list[float] = []
    for network in options.networks:
        explored = cotune.explore(network, board=options.board, dtype="int8")
        errors += prediction_errors(explored)
        print(f"| {' | '.join(cells(explored))} |")
        print(*details(network, explored, options.synthesize), sep="\n", flush=True)
    print(
        f"\nOver {len(errors)} measured designs, the prediction's median error is "
        f"{np.median(errors):.1%} and its worst {max(errors):.1%}."
    )
