"""What `conform` returns. Field names are the keys of its JSON."""

import json
from dataclasses import asdict, dataclass
from typing import Any

from cotune.results import FORMAT


@dataclass(frozen=True)
class Check:
    name: str
    passed: bool
    detail: str  # what was tried or, if it failed, the first thing that went wrong


@dataclass(frozen=True)
class Conformance:
    """One design's verdict."""

    design: str
    dtype: str
    passed: bool
    steps: tuple[str, ...]  # the layers that it ran
    checks: tuple[Check, ...]

    def to_json(self) -> dict[str, Any]:
        """The object that `cotune conform --json` prints."""
        return {"format": FORMAT, **json.loads(json.dumps(asdict(self)))}
