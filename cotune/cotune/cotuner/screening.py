"""Lists the designs that fit the budget, and prices steps on them by their families' models."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from cotune.basis import Basis
from cotune.cotuner.candidate import Accelerator, relative_size
from cotune.cotuner.plan import Price, Prices
from cotune.cotuner.target import Target
from cotune.cotuner.workload import LayerType, Workload
from cotune.errors import InputError
from cotune.families.base import Family
from cotune.progress import Progress
from cotune.store import Table
from cotune_sw.kernel import Unsupported
from cotune_sw.layers import Step

_ESTIMATES = Table("estimates", list[list[int | None]], ["cotune.families", __name__])


class Request(NamedTuple):
    """A family, with the parameters that the user fixed."""

    family: str
    parameters: str = ""
    named: bool = False  # the user asked for it, so it must be in the ranking

    def __str__(self) -> str:
        return f"{self.family}:{self.parameters}" if self.parameters else self.family


class Option(NamedTuple):
    accelerator: Accelerator
    prices: Prices


@dataclass(frozen=True)
class Screening:
    """The designs for one request, and for one layer type when sharing is forbidden."""

    request: Request
    only_type: LayerType | None
    options: tuple[Option, ...]
    smallest_over_budget: Accelerator | None


def screen(
    workload: Workload,
    target: Target,
    requests: Sequence[Request],
    share: bool,
    progress: Progress,
) -> list[Screening]:
    """Raises `InputError` if a named design is impossible or over the budget."""
    scopes = [None] if share else workload.layer_types
    work = [(request, scope) for request in requests for scope in scopes if workload.steps(scope)]
    screenings: list[Screening] = []
    for request, scope in work:
        progress("Screening designs", len(screenings), len(work))
        screenings.append(_screen(workload, target, request, scope))
    progress("Screening designs", len(work), len(work))
    for request in requests:
        if request.named:
            _check_fit(request, [it for it in screenings if it.request == request], target)
    return screenings


def _screen(
    workload: Workload, target: Target, request: Request, only_type: LayerType | None
) -> Screening:
    family = target.families[request.family]
    steps = workload.steps(only_type)
    fitting: list[Accelerator] = []
    too_large: list[Accelerator] = []
    for design in _designs(family, request, steps, target):
        added = family.resources(design, target.board.fpga_family)
        resources = target.base_resources + added
        size = relative_size(added, target.board.resources)
        group = too_large if resources.exceeding(target.budget) else fitting
        group.append(Accelerator(str(design), family.name, design, resources, size))

    distinct = {workload.geometry[step]: step for step in steps}
    designs = [accelerator.design for accelerator in fitting]
    table = _estimate(family, designs, list(distinct.values()), target)
    options = []
    for accelerator, row in zip(fitting, table, strict=True):
        by_geometry = dict(zip(distinct, row, strict=True))
        prices = {
            step: Price(cycles * step.output.count, cycles * step.output.count, Basis.PREDICTED)
            for step in steps
            if (cycles := by_geometry[workload.geometry[step]]) is not None
        }
        options.append(Option(accelerator, prices))
    smallest = min(too_large, key=lambda accelerator: accelerator.size, default=None)
    return Screening(request, only_type, tuple(options), smallest)


def _designs(
    family: Family, request: Request, steps: Sequence[Step], target: Target
) -> Iterator[Any]:
    for dtype in dict.fromkeys(step.head.operator.dtype for step in steps):
        of_dtype = [step for step in steps if step.head.operator.dtype is dtype]
        try:
            yield from family.designs(of_dtype, dtype, target.board.fpga_family, request.parameters)
        except ValueError as error:
            raise InputError(f"design {str(request)!r}: {error}") from error


def _estimate(
    family: Family, designs: Sequence[Any], steps: Sequence[Step], target: Target
) -> list[list[int | None]]:
    """One instance's cycles for each design and step, or None where it cannot run."""

    def cycles(design: Any, step: Step) -> int | None:
        try:
            return family.estimates(design, step, target.board.memory)[0].cycles
        except Unsupported:
            return None

    key = _ESTIMATES.key(family.name, designs, steps, target.board.memory)
    return _ESTIMATES.cached(key, lambda: [[cycles(it, step) for step in steps] for it in designs])


def _check_fit(request: Request, screenings: Sequence[Screening], target: Target) -> None:
    if any(screening.options for screening in screenings):
        return
    for screening in screenings:
        if (smallest := screening.smallest_over_budget) and smallest.resources:
            raise InputError(
                f"design {str(request)!r} does not fit: with the core it needs at least "
                f"{target.shortfall(smallest.resources)}. Choose a smaller design, or a "
                "larger --budget or --board."
            )
    raise InputError(f"design {str(request)!r}: no such design can run any layer of this network")
