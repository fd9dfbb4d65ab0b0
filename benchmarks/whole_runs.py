"""Runs networks whole in int8, and prints the table of detectors in docs/results/networks.md.

    python -m benchmarks.whole_runs [--design D] NETWORK...

Inputs are seeded. A float32 model gets invented scales.
"""

import argparse
from pathlib import Path

import cotune
from cotune.network.reference import sample_inputs
from cotune.readers import read_network


def cells(path: Path, design: str) -> list[str]:
    inputs = sample_inputs(read_network(path, "int8").inputs)
    result = cotune.run(path, inputs, design=design, dtype="int8", placeholders=True)
    on_core = sum(it.cycles or 0 for it in result.layers if it.on == "software")
    return [
        path.name,
        f"{result.cycles:,}",
        f"{on_core / (result.cycles or 1):.1%}",
        f"{result.basis}",
        f"`{result.core}`",
        f"`{result.design}`",
    ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("networks", nargs="+", type=Path)
    parser.add_argument("--design", default="best")
    options = parser.parse_args()
    print("| network | cycles | on the core | basis | core | design |\n" + "|---" * 6 + "|")
    for network in options.networks:
        print(f"| {' | '.join(cells(network, options.design))} |", flush=True)
