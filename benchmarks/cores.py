"""Prints the tables of docs/results/cores.md.

python -m benchmarks.cores software NETWORK...   # each core that suits it, with an empty slot
python -m benchmarks.cores kernels               # a GEMM and a layer normalisation
python -m benchmarks.cores mix NETWORK...        # which core and design win, by budget
"""

import argparse
import tempfile
from pathlib import Path

import cotune
from cotune.cotuner.choices import read_target
from cotune.network.reference import sample_inputs
from cotune.readers import read_network

BUDGETS = ("lut=9000", "lut=10000", "lut=15000", None)
_MATRIX = "type: reshape, input: {height: 1, width: 64, channels: 64}, shape: [64, 64]"
KERNELS = {
    "gemm64": f"{{name: a, {_MATRIX}}}, {{name: b, {_MATRIX}}}, {{type: matmul, from: [a, b]}}",
    "layernorm128": "{type: layernorm, input: {height: 1, width: 128, channels: 128}}",
}


def software(*paths: str | Path) -> None:
    """Each is run whole, on every core that fits the default budget."""
    for path in paths:
        network = read_network(path)
        target = read_target(network, "pynq-z2", None, "auto")
        inputs = sample_inputs(network.inputs)
        for core in (it.core for it in (target, *target.rivals)):
            cycles = cotune.run(
                path, inputs, design="none", core=str(core), placeholders=True
            ).cycles
            print(f"| {network.name} | `{core}` | {cycles:,} |", flush=True)


def kernels() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        for name, layers in KERNELS.items():
            (path := Path(scratch, f"{name}.yaml")).write_text(
                f"dtype: float32\nlayers: [{layers}]"
            )
            software(path)


def mix(*paths: str) -> None:
    """With the best row on the default core, to show what the choice of core gains."""
    for path in paths:
        for budget in BUDGETS:
            result = cotune.explore(path, core="auto", budget=budget)
            plain = next(row for row in result.ranking if row.core == result.core)
            cells = (
                f"`{row.core}` | `{row.design.partition(',')[0]}` | {row.resources.lut:,} "
                f"| {row.cycles:,} | {row.basis}"
                for row in (result.winner, plain)
            )
            print(f"| {result.network} | {budget or 'default'} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    tables = {table.__name__: table for table in (software, kernels, mix)}
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("table", choices=list(tables))
    parser.add_argument("networks", nargs="*")
    options = parser.parse_args()
    tables[options.table](*options.networks)
