"""How long work reports its advance."""

from collections.abc import Callable

# Called with the stage's name, how many of its items are done, and how many there are.
Progress = Callable[[str, int, int], None]


def silent(stage: str, done: int, total: int) -> None:
    """The `Progress` that shows nothing."""
