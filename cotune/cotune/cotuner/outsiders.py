"""Keeps a faulty plug-in from spoiling a search: it is reported, and the others are ranked."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, TypeVar

from cotune.cotuner.bench import Bench
from cotune.cotuner.candidate import Candidate
from cotune.families import is_plugin
from cotune.families.faults import FaultyFamily, blamed
from cotune_hw.bus import MemoryTiming

if TYPE_CHECKING:
    from cotune.cotuner.search import Job

Result = TypeVar("Result")
_log = logging.getLogger(__name__)


class BlamingBench(Bench):
    """Runs each plug-in's candidates apart from the rest, so that a failure has an owner."""

    def measure(self, candidates: Sequence[Candidate]) -> list[Candidate]:
        return _apart(super().measure, candidates)

    def run_whole(
        self, candidates: Sequence[Candidate], timing: MemoryTiming | None = None
    ) -> list[Candidate]:
        run_whole = super().run_whole
        return _apart(lambda group: run_whole(group, timing), candidates)


def without_faulty(job: "Job", work: Callable[["Job"], Result]) -> tuple[Result, list[str]]:
    """The result of `work` without the families that fail in it, and a note on each of those.

    It starts again after a failure, which costs little: all that was measured is stored.
    """
    notes: list[str] = []
    while True:
        try:
            return work(job), notes
        except FaultyFamily as fault:
            notes.append(f"The family {fault.family} is left unranked: {fault.cause}.")
            _log.warning("%s", notes[-1])
            job = replace(job, requests=[it for it in job.requests if it.family != fault.family])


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
