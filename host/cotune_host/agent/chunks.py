"""What clients have sent, by content, so that they need not send it again."""

from collections import OrderedDict
from typing import Iterable

from cotune_host.errors import UsageError
from cotune_host.requests import chunk_name

CAPACITY_BYTES = 64 << 20  # what one request names must fit
_OVERHEAD_BYTES = 256


class ChunkStore:
    """The least recently used chunks make way."""

    def __init__(self, capacity_bytes: int = CAPACITY_BYTES) -> None:
        self._free_bytes = capacity_bytes
        self._chunks: OrderedDict[str, bytes] = OrderedDict()

    def has(self, name: str) -> bool:
        """Counts as a use."""
        if name in self._chunks:
            self._chunks.move_to_end(name)
        return name in self._chunks

    def put(self, chunk: bytes) -> str:
        name = chunk_name(chunk)
        if not self.has(name):
            self._chunks[name] = chunk
            self._free_bytes -= len(chunk) + _OVERHEAD_BYTES
            while self._free_bytes < 0:
                self._free_bytes += len(self._chunks.popitem(last=False)[1]) + _OVERHEAD_BYTES
        return name

    def get(self, name: str) -> bytes:
        if not self.has(name):
            raise UsageError(f"the agent does not have the chunk {name!r:.40}")
        return self._chunks[name]

    def join(self, names: Iterable[str]) -> bytes:
        return b"".join(map(self.get, names))
