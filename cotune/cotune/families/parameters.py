"""The `name=value` pairs of a design string."""

import difflib
from collections.abc import Iterable, Sequence


def whole_number(name: str, text: str) -> int:
    try:
        return int(text)
    except ValueError:
        raise ValueError(f"{name} is {text.strip()!r}; it must be a whole number") from None


def named_numbers(pairs: Iterable[str], names: Sequence[str]) -> dict[str, int]:
    """Raises `ValueError` for a name that is unknown or repeated, or a value that is no number."""
    numbers: dict[str, int] = {}
    for pair in pairs:
        name, _, text = (part.strip() for part in pair.partition("="))
        if name not in names:
            hint = "".join(
                f"; did you mean {n}?" for n in difflib.get_close_matches(name, names, 1)
            )
            raise ValueError(f"{name!r} is not one of {', '.join(names)}{hint}")
        if name in numbers:
            raise ValueError(f"{name} is given twice")
        numbers[name] = whole_number(name, text)
    return numbers
