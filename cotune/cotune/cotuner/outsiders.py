"""Finds which plug-in is at fault, so that it can be reported and the others ranked."""

from collections.abc import Callable, Sequence

from cotune.cotuner.bench import Bench
from cotune.cotuner.candidate import Candidate
from cotune.families import is_plugin
from cotune.families.faults import blamed
from cotune_hw.bus import MemoryTiming


class BlamingBench(Bench):
    """Runs each plug-in's candidates apart from the rest, so that a failure has an owner."""

    def measure(self, candidates: Sequence[Candidate]) -> list[Candidate]:
        return _apart(super().measure, candidates)

    def run_whole(
        self, candidates: Sequence[Candidate], timing: MemoryTiming | None = None
    ) -> list[Candidate]:
        run_whole = super().run_whole
        return _apart(lambda group: run_whole(group, timing), candidates)


def _apart(
    work: Callable[[Sequence[Candidate]], list[Candidate]], candidates: Sequence[Candidate]
) -> list[Candidate]:
    groups: dict[str | None, list[Candidate]] = {}
    for candidate in candidates:
        kind = candidate.accelerator.kind
        is_outsider = is_plugin(kind) and not candidate.is_software
        groups.setdefault(kind if is_outsider else None, []).append(candidate)
    results: dict[Candidate, Candidate] = {}
    for family, group in groups.items():
        if family is None:
            results.update(zip(group, work(group), strict=True))
            continue
        with blamed(family):
            results.update(zip(group, work(group), strict=True))
    return [results[candidate] for candidate in candidates]
