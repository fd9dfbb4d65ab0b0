"""Repeats the study of Roberts (2016) and prints the tables of docs/results/roberts.md.

    python -m benchmarks.roberts supplied TABLES        from the paper's own times
    python -m benchmarks.roberts rtl TABLES --plot FILE.png

TABLES is a folder with the paper's Tables I, III, IV and V as table1.csv and so on.
"""

import argparse
import csv
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import yaml

import cotune
from cotune.cotuner.choices import read_designs, read_target
from cotune.cotuner.exploring import explore_on_rtl
from cotune.cotuner.search import Job
from cotune.cotuner.workload import Workload
from cotune.measuring.effort import Effort
from cotune.progress import silent
from cotune.readers import read_network
from cotune.workers.executor import Executor

WINDOWS = (9, 7, 5, 3)
COLUMNS = ("software_ms", *(f"w{window}_ms" for window in WINDOWS))
SWEEPS = {"table3": (512, 256, 128, 64), "table4": (512, 512, 512, 512)}
TITLES = {"table3": "Images 512, 256, 128, 64", "table4": "Images all 512"}

Row = dict[str, float]


class Comparison(NamedTuple):
    table: str
    beta: int
    ours: Row
    paper: Row

    @property
    def worst_error(self) -> float:
        return max(abs(time / self.paper[column] - 1) for column, time in self.ours.items())


def read_table(folder: Path, name: str) -> list[Row]:
    with (folder / f"{name}.csv").open(newline="") as file:
        return [{key: float(text) for key, text in row.items()} for row in csv.DictReader(file)]


def write_network(folder: Path, images: tuple[int, ...], beta: int) -> Path:
    layers = [
        {"name": f"w{window}", "type": "conv", "filters": 1, "kernel": window, "count": beta**level}
        | {"input": {"height": side, "width": side, "channels": 1}}
        for level, (window, side) in enumerate(zip(WINDOWS, images, strict=True))
    ]
    path = folder / "network.yaml"
    path.write_text(yaml.safe_dump({"name": "roberts", "dtype": "float32", "layers": layers}))
    return path


def write_costs(folder: Path, images: tuple[int, ...], table1: list[Row]) -> Path:
    """A stencil also serves smaller windows, in its own time for that image."""
    times = {(row["image"], row["window"]): row for row in table1}
    lines = ["layer,design,time_ms"]
    for window, side in zip(WINDOWS, images, strict=True):
        lines.append(f"w{window},none,{times[side, window]['software_ms']}")
        for stencil in (larger for larger in WINDOWS if larger >= window):
            lines.append(f"w{window},stencil:{stencil},{times[side, stencil]['hardware_ms']}")
    (folder / "costs.csv").write_text("\n".join(lines))
    return folder / "costs.csv"


def totals(result: cotune.Exploration) -> Row:
    """The paper's columns: software, then each window alone in hardware."""
    alone = {f"{row.layers[0]}_ms": row.time_ms for row in result.layer_types}
    return {"software_ms": result.software.time_ms} | {name: alone[name] for name in COLUMNS[1:]}


def winner(row: Row) -> str:
    return min(COLUMNS[1:], key=row.__getitem__).removesuffix("_ms").replace("w", "W=")


def from_supplied_costs(tables: Path, scratch: Path) -> Iterator[Comparison]:
    table1 = read_table(tables, "table1")
    for table, images in SWEEPS.items():
        costs = write_costs(scratch, images, table1)
        for paper in read_table(tables, table):
            network = write_network(scratch, images, beta := int(paper["beta"]))
            ours = totals(cotune.explore(network, costs=costs, share=False))
            yield Comparison(table, beta, ours, paper)
    costs = write_costs(scratch, SWEEPS["table4"], table1)
    for paper in read_table(tables, "table5"):
        network = write_network(scratch, SWEEPS["table4"], beta := int(paper["beta"]))
        single, shared = (cotune.explore(network, costs=costs, share=it) for it in (False, True))
        ours = {"best_single_ms": single.winner.time_ms, "all_hardware_ms": shared.winner.time_ms}
        yield Comparison("table5", beta, ours, paper)


def explore_by_layers(network: Path, executor: Executor, *, share: bool) -> cotune.Exploration:
    """`explore` without its whole runs, which would take hours over all the rows."""
    workload = Workload(read_network(network))
    target = read_target(workload.network, "pynq-z2", None, None)
    job = Job(
        workload,
        target,
        read_designs(["best"]),
        share,
        False,
        executor,
        silent,
        Effort(whole_run_cycles=0),
    )
    return explore_on_rtl(job)


def from_rtl(tables: Path, scratch: Path) -> Iterator[Comparison]:
    with Executor() as executor:
        for table, images in SWEEPS.items():
            for paper in read_table(tables, table):
                network = write_network(scratch, images, beta := int(paper["beta"]))
                result = explore_by_layers(network, executor, share=False)
                yield Comparison(table, beta, totals(result), paper)
        for paper in read_table(tables, "table5"):
            network = write_network(scratch, SWEEPS["table4"], beta := int(paper["beta"]))
            single, shared = (
                explore_by_layers(network, executor, share=it).winner for it in (False, True)
            )
            ours = {"best_single_ms": single.time_ms, "all_hardware_ms": shared.time_ms}
            yield Comparison("table5", beta, ours, paper)


def print_tables(rows: Iterator[Comparison]) -> list[Comparison]:
    """Each cell is our time in ms, then the paper's."""
    printed: list[Comparison] = []
    for row in rows:
        is_sweep = row.table in SWEEPS
        if not printed or printed[-1].table != row.table:
            names = [name.removesuffix("_ms").replace("_", " ") for name in row.ours]
            names = ["β", *names, *["winner"] * is_sweep]
            print(f"\n{row.table}\n\n| {' | '.join(names)} |\n{'|---' * len(names)}|")
        cells = [f"{time:,.0f} ({row.paper[name]:,.0f})" for name, time in row.ours.items()]
        cells += [f"{winner(row.ours)} ({winner(row.paper)})"] if is_sweep else []
        print(f"| {row.beta} | {' | '.join(cells)} |", flush=True)
        printed.append(row)
    return printed


def plot(rows: list[Comparison], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 3.4), layout="constrained")
    for axes, table in zip(figure.subplots(1, 2, sharey=True), SWEEPS, strict=True):
        sweep = [row for row in rows if row.table == table]
        betas = [row.beta for row in sweep]
        for index, (window, column) in enumerate(zip(WINDOWS, COLUMNS[1:], strict=True)):
            for source, style, label in (("ours", "-o", f"W={window}"), ("paper", ":", None)):
                times = [getattr(row, source) for row in sweep]
                saved = [100 - 100 * it[column] / it["software_ms"] for it in times]
                axes.plot(betas, saved, style, color=f"C{index}", markersize=3, label=label)
        axes.set(title=TITLES[table], xlabel="branching factor β", xticks=betas)
    figure.axes[0].set_ylabel("% saved by that window in hardware")
    figure.axes[0].legend(title="RTL; dotted: the paper", ncols=2, frameon=False)
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("source", choices=["supplied", "rtl"])
    parser.add_argument("tables", type=Path)
    parser.add_argument("--plot", type=Path)
    options = parser.parse_args()
    study = from_supplied_costs if options.source == "supplied" else from_rtl
    with tempfile.TemporaryDirectory() as scratch:
        rows = print_tables(study(options.tables, Path(scratch)))
    agreeing = [winner(row.ours) == winner(row.paper) for row in rows if row.table in SWEEPS]
    print(f"\nThe paper's winner in {sum(agreeing)} of {len(agreeing)} rows.")
    if options.source == "supplied":
        print(f"Largest difference of a total: {max(row.worst_error for row in rows):.1%}")
    if options.plot:
        plot(rows, options.plot)


if __name__ == "__main__":
    main()
