"""The report of `cotune explore`."""

import shlex
from collections.abc import Iterator

from rich.console import RenderableType
from rich.text import Text

from cotune.basis import Basis
from cotune.reporting.layout import (
    copyable,
    count,
    layer_table,
    milliseconds,
    plain,
    short_core,
    shorten,
    table,
)
from cotune.results import Exploration, RankingRow, ReconfigurationPlan

_BARE = "rv32im"  # the core of a design that has shed the FPU


def exploration_report(result: Exploration) -> Iterator[RenderableType]:
    yield from _introduction(result)
    yield from _layer_types(result)
    yield from _ranking(result)
    yield from _winner(result)
    if result.reconfiguration:
        yield from _reconfiguration(result, result.reconfiguration)
    yield ""
    yield from (plain(f"Note: {note}") for note in result.notes)
    if result.software.basis is Basis.SUPPLIED:
        yield "All times come from the supplied table; speedups are against its software rows."
    elif result.winner.basis is Basis.BOARD:
        yield (
            f"Speedups are against tuned software on the {result.core} soft core. "
            f"The board ran at {result.board.clock_mhz:g} MHz."
        )
    else:
        yield (
            f"Speedups are against tuned software on the {result.core} soft core. Times assume "
            f"{result.board.clock_mhz:g} MHz, which no timing report or board has confirmed."
        )


def _basis(basis: Basis, cycles: int | None, error_cycles: int | None) -> str:
    return f"{basis} ±{error_cycles / cycles:.1%}" if cycles and error_cycles else basis


def _heading(text: str) -> Text:
    return Text(f"\n{plain(text)}", style="bold")


def _introduction(result: Exploration) -> Iterator[RenderableType]:
    software, board = result.software, result.board
    if software.cycles is None or software.naive_cycles is None:
        yield Text(plain(f"{result.network}, from supplied costs"), style="bold")
        yield f"Software: {milliseconds(software.time_ms)} ms"
        return
    yield Text(plain(f"{result.network} on {board.name}, core {result.core}"), style="bold")
    yield "Budget: " + ", ".join(f"{count(it)} {name}" for name, it in vars(board.budget).items())
    yield (
        f"Tuned software: {software.cycles:,} cycles, {milliseconds(software.time_ms)} ms "
        f"({_basis(software.basis, software.cycles, software.error_cycles)})"
    )
    gain = software.naive_cycles / max(software.cycles, 1)
    yield f"Naive software: {software.naive_cycles:,} cycles, so tuning alone gains {gain:.1f}x"


def _layer_types(result: Exploration) -> Iterator[RenderableType]:
    yield _heading("Layer types: the whole network with one type alone in hardware")
    yield table(
        ["layer type", ">layers", ">software\nshare", "best design", ">ms", "basis"],
        (
            [
                plain(row.name),
                str(len(row.layers)),
                f"{row.software_share:.1%}",
                _label(result, row.design),
                milliseconds(row.time_ms),
                row.basis,
            ]
            for row in result.layer_types
        ),
    )
    if result.slot_winner:
        yield Text(plain(f"The slot goes to {result.slot_winner}."), style="bold")
    else:
        yield Text("No layer type wins the slot.", style="bold")


def _ranking(result: Exploration) -> Iterator[RenderableType]:
    effort = (
        f" (designs screened: {result.designs_screened}, simulated: {result.designs_simulated})"
    )
    yield _heading("Ranking" + (effort if result.designs_screened else ""))
    yield table(
        [">#", " ", "design", ">layers", ">ms", ">speedup", "basis", ">lut", ">dsp", ">bram"],
        (_ranking_cells(place, row, result.core) for place, row in enumerate(result.ranking, 1)),
    )
    if any(row.pareto for row in result.ranking):
        synthesized = [
            f"#{place}"
            for place, row in enumerate(result.ranking, 1)
            if row.resources_basis == "synthesized"
        ]
        source = f"from Yosys for {', '.join(synthesized)}, else " if synthesized else ""
        yield "* is on the Pareto front of time against resources."
        yield f"Resources are {source}from a model fitted to Yosys."
    cores = {row.core for row in result.ranking} - {result.core}
    if cores - {_BARE}:
        yield f"+ is an extension of the {result.core} core; a vector unit's sizes are VLEN/lanes."
    if _BARE in cores:
        yield f"A design with no FPU has all float32 in the slot, and stands beside {_BARE}."
    places = list(enumerate(result.ranking, 1))
    kinds = dict.fromkeys(row.sized_for for row in result.ranking if row.sized_for)
    for kind in kinds if len(kinds) > 1 else ():
        rows = ", ".join(f"#{place}" for place, row in places if row.sized_for == kind)
        yield plain(f"For {kind}: {rows}")
    for place, row in places:
        core = f" --core {row.core}" if result.has_several_cores else ""
        if core or row.design != _outline(row.design):
            yield copyable(f"#{place}{core} --design {shlex.quote(row.design)}")


def _ranking_cells(place: int, row: RankingRow, default_core: str) -> list[str]:
    resources, core = row.resources, "no FPU" if row.core == _BARE else f"+ {short_core(row.core)}"
    return [
        str(place),
        "*" if row.pareto else "",
        _outline(row.design) + ("" if row.core == default_core else f"\n{core}"),
        str(len(row.layers)),
        milliseconds(row.time_ms),
        f"{row.speedup:,.0f}x" if row.speedup >= 100 else f"{row.speedup:.2f}x",
        _basis(row.basis, row.cycles, row.error_cycles),
        *(map(count, (resources.lut, resources.dsp, resources.bram)) if resources else [""] * 3),
    ]


def _winner(result: Exploration) -> Iterator[RenderableType]:
    winner = result.winner
    core = f" and {winner.core}" if result.has_several_cores else ""
    yield _heading(f"Layers on {_label(result, winner.design, winner.core)}{core} ({winner.basis})")
    yield layer_table(result.layers)
    if verified := result.verified:
        slowed_ms = verified.cycles_one_burst / result.board.clock_mhz / 1000
        yield (
            f"The whole run takes {verified.cycles:,} cycles on RTL, and every step matches the "
            f"reference. With one memory burst in flight it takes {verified.cycles_one_burst:,} "
            f"({milliseconds(slowed_ms)} ms, {verified.one_burst_basis})."
        )
    elif winner.cycles is not None:
        yield f"At {winner.cycles:,} cycles the network was too long to be simulated whole."
    if agreement := result.worst_agreement:
        yield (
            f"Its error against float32 is {agreement.relative_error:.1%}, and the largest value "
            f"agrees in {agreement.same_largest} of {agreement.samples} calibration samples."
        )
    if result.runner_up:
        yield ""
        yield plain(result.runner_up)


def _reconfiguration(result: Exploration, plan: ReconfigurationPlan) -> Iterator[RenderableType]:
    yield _heading(f"A plan, if a swap of designs takes {plan.swap_ms:g} ms")
    yield table(
        ["design", "from layer", "to layer", ">ms"],
        (
            [
                _label(result, phase.design),
                shorten(phase.layers[0]),
                shorten(phase.layers[-1]),
                milliseconds(phase.time_ms),
            ]
            for phase in plan.phases
        ),
    )
    yield (
        f"With {plan.swaps} swap{'' if plan.swaps == 1 else 's'} it takes "
        f"{milliseconds(plan.time_ms)} ms, a speedup of {plan.speedup:,.2f}x ({plan.basis}). "
        "This is a plan: no swap was simulated."
    )


def _outline(design: str) -> str:
    return shorten(design.partition(",")[0])


def _label(result: Exploration, design: str, core: str | None = None) -> str:
    """The design's outline, with its place in the ranking."""
    wanted = [(design, it) for it in ([core] if core else [result.core, _BARE])]
    places = [
        place for place, row in enumerate(result.ranking, 1) if (row.design, row.core) in wanted
    ]
    is_placed = places and design != _outline(design)
    return f"{_outline(design)} #{places[0]}" if is_placed else _outline(design)
