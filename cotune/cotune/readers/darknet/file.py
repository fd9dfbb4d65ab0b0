"""The sections of a Darknet `.cfg` file."""

import math
from dataclasses import dataclass, field
from pathlib import Path

from cotune.graph import limits
from cotune.problems import Problems, quote, read_file

# Keys that only training, logging or the decoding of boxes reads.
_HARMLESS = frozenset(
    """angle burnin_update dontsave dontupdate dont_update dot exposure flip learning_rate noloss
    onlyforward saturation shift smooth stopbackward train_only_bn clip""".split()  # noqa: SIM905
)
_INDICES = ("share_index",)  # where 0 names a layer, and switches nothing off


@dataclass
class Section:
    """A converter takes out the keys that it honours. Any that are left are refused."""

    kind: str
    line: int
    options: dict[str, str] = field(default_factory=dict)
    contradicted: dict[str, int] = field(default_factory=dict)  # the line of a key's other value

    def text(self, key: str, default: str | None = None) -> str:
        """Published files give training's keys twice, so only one that is read is an error."""
        if key in self.contradicted:
            raise ValueError(f"duplicate key {quote(key)}, on line {self.contradicted[key]}")
        if (text := self.options.pop(key, default)) is None:
            raise ValueError(f"{key} is missing")
        return text

    def integers(self, key: str) -> list[int]:
        text = self.text(key)
        try:
            return [int(part) for part in text.rstrip(",").split(",")]
        except ValueError:
            raise ValueError(f"{key} is {quote(text)}; it should be whole numbers") from None

    def integer(self, key: str, default: int | None = None, least: int = 1) -> int:
        if default is not None and key not in self.options:
            return default
        number, *others = self.integers(key)
        if others or not least <= number <= limits.TENSOR_ELEMENTS:
            raise ValueError(
                f"{key} should be one number from {least} to {limits.TENSOR_ELEMENTS:,}"
            )
        return number

    def flag(self, key: str) -> bool:
        return bool(self.integer(key, 0, least=0))

    def number(self, key: str, default: float) -> float:
        text = self.text(key, str(default))
        try:
            if math.isfinite(number := float(text)):
                return number
        except ValueError:
            pass
        raise ValueError(f"{key} is {quote(text)}; it should be a number")

    def check_spent(self) -> None:
        """A feature that is switched off, as in `xnor=0`, does no harm."""
        is_on = {key: text != "0" or key in _INDICES for key, text in self.options.items()}
        left = [key for key in self.options if is_on[key] and key not in _HARMLESS]
        if left:
            raise ValueError(f"the key {', '.join(map(quote, left))} is not supported")


def read_sections(path: Path, problems: Problems) -> list[Section]:
    """As in Darknet, spaces count for nothing."""
    text = read_file(path, limits.TEXT_FILE_BYTES).decode("utf-8-sig", errors="replace")
    sections: list[Section] = []
    for number, raw in enumerate(text.splitlines(), 1):
        line = "".join(raw.partition("#")[0].partition(";")[0].split())
        key, equals, value = line.partition("=")
        if line.startswith("[") and line.endswith("]"):
            sections.append(Section(line[1:-1].lower(), number))
        elif equals and sections:
            if sections[-1].options.setdefault(key, value) != value:
                sections[-1].contradicted[key] = number
        elif line and sections:
            problems.add(f"{quote(raw)} should be [section] or key=value", number)
        elif line:
            break
    if not sections or sections[0].kind not in ("net", "network"):
        problems.fail("not a Darknet file: it does not start with [net]")
    if not 1 < len(sections) <= limits.LAYERS + 1:
        problems.fail(
            f"there are {len(sections) - 1:,} layers; a network has 1 to {limits.LAYERS:,}"
        )
    return sections
