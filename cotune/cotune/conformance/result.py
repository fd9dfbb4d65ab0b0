"""What `conform` returns. Field names are the keys of its JSON."""

from dataclasses import dataclass

from cotune.results import Result


@dataclass(frozen=True)
class Check:
    name: str
    passed: bool
    detail: str  # what was tried or, if it failed, the first thing that went wrong


@dataclass(frozen=True)
class Conformance(Result):
    """One design's verdict."""

    design: str
    dtype: str
    passed: bool
    steps: tuple[str, ...]  # the layers that it ran
    checks: tuple[Check, ...]
