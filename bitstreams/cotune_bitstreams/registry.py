"""The things of one kind, by name."""

from typing import Any, TypeVar

Item = TypeVar("Item")


class Registry(dict[str, Item]):
    """Looking up a name that it lacks raises `ValueError`."""

    def __init__(self, kind: str, *items: Any) -> None:
        super().__init__((item.name, item) for item in items)
        self.kind = kind

    def add(self, item: Any) -> None:
        if self.setdefault(item.name, item) is not item:
            raise ValueError(f"there is a {self.kind} named {item.name!r} already")

    def __missing__(self, name: str) -> Item:
        raise ValueError(f"the {self.kind} is {name!r}; it must be {' or '.join(self)}")
