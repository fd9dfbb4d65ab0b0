"""Which names a file may give, and new ones for what it leaves unnamed."""

from collections.abc import Iterable

from cotune.graph import limits

# Not printable to Python, yet part of ordinary words and emoji: no-break space and the joiners.
_HARMLESS = str.maketrans("\u00a0\u200c\u200d", "   ")
NAME_RULE = f"1 to {limits.NAME_CHARACTERS} printable characters on one line"


def is_usable(name: str) -> bool:
    """Whether a name follows `NAME_RULE`."""
    return 0 < len(name) <= limits.NAME_CHARACTERS and name.translate(_HARMLESS).isprintable()


class Names:
    """Hands out names that nothing else has."""

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self._taken = set(taken)
        self._last_numbers: dict[str, int] = {}

    def unique(self, wanted: str) -> str:
        """`wanted` if it is free."""
        if wanted in self._taken:
            return self.numbered(f"{wanted}_")
        self._taken.add(wanted)
        return wanted

    def numbered(self, stem: str) -> str:
        """The next of `stem1`, `stem2` and so on."""
        number = self._last_numbers.get(stem, 0) + 1
        while f"{stem}{number}" in self._taken:
            number += 1
        self._last_numbers[stem] = number
        return self.unique(f"{stem}{number}")
