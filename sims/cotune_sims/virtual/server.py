"""What all virtual boards have."""

import contextlib
from typing import Self


class VirtualBoard:
    """Serves at `url` in the background, until `close` or the end of a `with` block."""

    url: str
    _held: contextlib.ExitStack

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._held.close()
