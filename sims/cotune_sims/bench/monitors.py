"""Checks of the stream and AXI3 rules. Call `sample` at every rising clock edge."""

from collections import deque
from collections.abc import Sequence
from typing import Any, NamedTuple

from cotune_hw.axi3 import PREFIX, burst_constants
from cotune_hw.bus import BURST_BEATS, MEMORY_PORT, PAGE_BYTES, MemoryPort
from cotune_sims.errors import RuleViolation


class StreamMonitor:
    """Watches the pins `prefix` + `valid`, `ready` and each of `fields`.

    A stream `i` of an Amaranth component has the prefix `i__`.
    """

    def __init__(self, dut: Any, prefix: str, fields: Sequence[str] = ("payload",)) -> None:
        self.name = prefix.rstrip("_")
        self._valid, self._ready = dut[f"{prefix}valid"], dut[f"{prefix}ready"]
        self.fields = {name: dut[prefix + name] for name in fields}
        self.offered = False  # `valid` at the last sample
        self.waiting: tuple[int, ...] | None = None  # what was offered then, and not taken
        self.taken: tuple[int, ...] | None = None

    def sample(self) -> tuple[int, ...] | None:
        """The fields of this cycle's transfer, or None if there is none."""
        self.offered, self.taken = bool(self._valid.value), None
        if not self.offered:
            if self.waiting is not None:
                raise RuleViolation(f"{self.name}: valid fell before ready")
            return None
        payload = tuple(int(field.value) for field in self.fields.values())
        if self.waiting not in (None, payload):
            raise RuleViolation(
                f"{self.name}: the payload changed before ready, from {self.waiting} to {payload}"
            )
        if self._ready.value:
            self.taken = payload
        self.waiting = payload if self.taken is None else None
        return self.taken


class Burst(NamedTuple):
    """An address that memory has taken."""

    address: int
    beats: int


class Write(NamedTuple):
    """A write whose address and data have all been taken."""

    burst: Burst
    beats: list[tuple[int, int]]  # data and strobes


class Transfers(NamedTuple):
    """What happened on the bus in one cycle."""

    read: Burst | None
    read_beat: bool
    write: Write | None
    write_answer: bool
    any: bool


class Axi3Monitor:
    """Checks an AXI3 master and its slave against AXI3, and against the rules in `cotune_hw.bus`.

    That a master holds a write's data when it offers the address cannot be seen from outside.
    """

    def __init__(self, dut: Any, prefix: str = PREFIX, port: MemoryPort = MEMORY_PORT) -> None:
        self._port, self._constants = port, burst_constants(port)
        address_fields = ("addr", "len", "size", "burst", "id")
        self.ar = StreamMonitor(dut, f"{prefix}ar", address_fields)
        self.r = StreamMonitor(dut, f"{prefix}r", ("last",))
        self.aw = StreamMonitor(dut, f"{prefix}aw", address_fields)
        self.w = StreamMonitor(dut, f"{prefix}w", ("data", "strb", "last", "id"))
        self.b = StreamMonitor(dut, f"{prefix}b", ())
        self._beats_due: deque[int] = deque()
        self._addresses: deque[Burst] = deque()  # waiting for their data
        self._data: deque[list[tuple[int, int]]] = deque()  # whole, waiting for their address
        self._beats: list[tuple[int, int]] = []
        self._answers_due = 0

    @property
    def busy(self) -> bool:
        """Whether a burst was offered at the last sample, or is unfinished."""
        offered = self.ar.offered or self.aw.offered or self.w.offered
        writing = self._addresses or self._data or self._beats or self._answers_due
        return bool(offered or writing or self._beats_due)

    def sample(self) -> Transfers:
        ar, r, aw, w, b = [each.sample() for each in (self.ar, self.r, self.aw, self.w, self.b)]
        for answers in (self.r, self.b):
            if answers.waiting is not None:
                raise RuleViolation(f"{answers.name}: ready is low while an answer is due")
        if r is not None:
            self._take_read_beat(last=bool(r[0]))
        if b is not None:
            if not self._answers_due:
                raise RuleViolation(f"{self.b.name}: an answer to no write")
            self._answers_due -= 1
        read = None if ar is None else self._checked_burst(self.ar.name, *ar)
        if read is not None:
            self._beats_due.append(read.beats)
        if aw is not None:
            self._addresses.append(self._checked_burst(self.aw.name, *aw))
        if w is not None:
            self._take_write_beat(*w)
        moved = (ar, r, aw, w, b) != (None,) * 5
        return Transfers(read, r is not None, self._whole_write(), b is not None, moved)

    def _take_read_beat(self, last: bool) -> None:
        if not self._beats_due:
            raise RuleViolation(f"{self.r.name}: an answer to no read")
        self._beats_due[0] -= 1
        if last != (self._beats_due[0] == 0):
            raise RuleViolation(f"{self.r.name}: the last beat does not match the burst's length")
        if last:
            self._beats_due.popleft()

    def _take_write_beat(self, data: int, strobes: int, last: int, id: int) -> None:
        if id != self._constants["id"]:
            raise RuleViolation(f"{self.w.name}: the ID is {id}")
        self._beats.append((data, strobes))
        if last:
            self._data.append(self._beats)
            self._beats = []
        elif len(self._beats) == BURST_BEATS:
            raise RuleViolation(f"{self.w.name}: no last beat among {BURST_BEATS}")

    def _whole_write(self) -> Write | None:
        if not self._addresses:
            return None
        burst = self._addresses[0]
        if not self._data and len(self._beats) < burst.beats:
            return None
        if not self._data or len(self._data[0]) != burst.beats:
            raise RuleViolation(
                f"{self.w.name}: the last beat does not match the length of the burst at "
                f"{burst.address:#x}, {burst.beats} beats"
            )
        self._answers_due += 1
        return Write(self._addresses.popleft(), self._data.popleft())

    def _checked_burst(
        self, channel: str, address: int, len: int, size: int, kind: int, id: int
    ) -> Burst:
        burst = Burst(address, len + 1)
        where = f"{channel}: the burst of {burst.beats} beats at {address:#x}"
        for name, value in (("size", size), ("burst", kind), ("id", id)):
            if value != self._constants[name]:
                raise RuleViolation(f"{where} has {name} {value}, not {self._constants[name]}")
        if address % self._port.beat_bytes:
            raise RuleViolation(f"{where} does not start on a beat")
        if address % PAGE_BYTES + burst.beats * self._port.beat_bytes > PAGE_BYTES:
            raise RuleViolation(f"{where} crosses a 4 KiB page")
        return burst
