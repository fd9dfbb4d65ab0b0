"""Puts each cell where the placer chose. nextpnr places the few others, and checks all."""

import json
from pathlib import Path
from typing import Any

PLACEMENT_FILE = "placement.json"


def bind(context: Any, locked: Any) -> None:
    for name, bel in json.loads(Path(PLACEMENT_FILE).read_bytes()).items():
        context.bindBel(bel, context.cells[name], locked)


if __name__ == "__main__":
    bind(globals()["ctx"], globals()["STRENGTH_LOCKED"])
