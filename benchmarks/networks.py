"""Explores networks on the default board, and prints the table of docs/results.md.

    python -m benchmarks.networks NETWORK... [--synthesize]

Wall times mean something only with an empty COTUNE_CACHE and an idle machine.
"""

import argparse
import time

import cotune

HEADERS = ("network", "naive", "tuned", "winner", "cycles", "composed", "one burst", "speedup")
HEADERS += ("LUT", "DSP", "BRAM", "explored in")

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("networks", nargs="+")
    parser.add_argument("--synthesize", action="store_true")
    options = parser.parse_args()
    print(f"| {' | '.join(HEADERS)} |\n{'|---' * len(HEADERS)}|")
    details = []
    for path in options.networks:
        start = time.monotonic()
        result = cotune.explore(path, synthesize=options.synthesize)
        best, software, verified = result.winner, result.software, result.verified
        cells = [
            result.network,
            f"{software.naive_cycles:,}",
            f"{software.cycles:,}",
            best.design.partition(",")[0],
            f"{best.cycles:,}",
            f"{best.composed_cycles / best.cycles - 1:+.1%}",
            f"{verified.cycles_one_burst:,}" if verified else "",
            f"{best.speedup:,.0f}×",
            *(f"{getattr(best.resources, name):,g}" for name in ("lut", "dsp", "bram")),
            f"{time.monotonic() - start:.0f} s",
        ]
        print(f"| {' | '.join(cells)} |", flush=True)
        details.append(f"- {result.network}: `{best.design}` {' '.join(result.notes)}".rstrip())
    print("", *details, sep="\n")
