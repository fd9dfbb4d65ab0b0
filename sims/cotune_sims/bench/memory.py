"""Main memory for benches: the timing of cpp/ddr.h, with random stalls on top."""

from collections import deque
from typing import Any

from cotune_hw.axi3 import PREFIX
from cotune_hw.bus import BEAT_BYTES, MemoryTiming
from cotune_sims.bench.monitors import Axi3Monitor, Burst, Transfers, Write
from cotune_sims.bench.stimulus import Driver, Stalls

_OKAY, _DECERR = 0, 3
_INPUTS = ("arready", "rvalid", "rdata", "rlast", "rresp", "awready", "wready", "bvalid", "bresp")


class Axi3Memory:
    """An AXI3 slave with a rule monitor. Call `drive` before each edge and `sample` at it.

    A read sees `data` as it was when its address was taken, and a write lands with its answer.
    A burst outside `data` is answered with an error and listed in `strays`.
    """

    def __init__(
        self,
        dut: Any,
        data: bytes,
        timing: MemoryTiming,
        *,
        stall_probability: float = 0,
        seed: int = 0,
        prefix: str = PREFIX,
    ) -> None:
        self.data = bytearray(data)
        self.monitor = Axi3Monitor(dut, prefix)
        self.strays: list[Burst] = []
        self._timing = timing
        self._pins = {name: Driver(dut[prefix + name]) for name in _INPUTS}
        self._stalls = {
            channel: Stalls(stall_probability, f"{seed} {channel}")
            for channel in ("ar", "r", "aw", "w", "b")
        }
        self._now = 0
        self._read_beats: deque[tuple[int, int, bool, int]] = deque()  # due, data, last, response
        self._writes: deque[tuple[int, Write, int]] = deque()  # due, write, response

    def drive(self) -> None:
        pins, stalls, monitor = self._pins, self._stalls, self.monitor
        limit = self._timing.bursts_in_flight
        pins["arready"].set(not stalls["ar"]() and monitor.reads_in_flight < limit)
        pins["awready"].set(not stalls["aw"]() and monitor.write_addresses_in_flight < limit)
        pins["wready"].set(not stalls["w"]() and monitor.write_data_in_flight < limit)

        # The monitor insists that answers are taken at once, so none has to be held.
        answer = not stalls["r"]() and self._is_due(self._read_beats)
        pins["rvalid"].set(answer)
        if answer:
            _, data, last, response = self._read_beats[0]
            pins["rdata"].set(data)
            pins["rlast"].set(last)
            pins["rresp"].set(response)
        answer = not stalls["b"]() and self._is_due(self._writes)
        pins["bvalid"].set(answer)
        if answer:
            pins["bresp"].set(self._writes[0][2])

    def sample(self) -> Transfers:
        transfers = self.monitor.sample()
        due = self._now + self._timing.latency_cycles
        if transfers.read_beat:
            self._read_beats.popleft()
        if transfers.read:
            self._start_read(transfers.read, due)
        if transfers.write_answer:
            _, write, response = self._writes.popleft()
            if response == _OKAY:
                self._store(write)
        if transfers.write:
            self._writes.append((due, transfers.write, self._response(transfers.write.burst)))
        self._now += 1
        return transfers

    def _is_due(self, answers: deque) -> bool:
        return bool(answers) and answers[0][0] <= self._now

    def _response(self, burst: Burst) -> int:
        if burst.address + burst.beats * BEAT_BYTES <= len(self.data):
            return _OKAY
        self.strays.append(burst)
        return _DECERR

    def _start_read(self, burst: Burst, due: int) -> None:
        response = self._response(burst)
        for beat in range(burst.beats):
            start = burst.address + beat * BEAT_BYTES
            data = self.data[start : start + BEAT_BYTES] if response == _OKAY else b""
            last = beat == burst.beats - 1
            self._read_beats.append((due, int.from_bytes(data, "little"), last, response))

    def _store(self, write: Write) -> None:
        for beat, (data, strobes) in enumerate(write.beats):
            start = write.burst.address + beat * BEAT_BYTES
            for lane, byte in enumerate(data.to_bytes(BEAT_BYTES, "little")):
                if strobes >> lane & 1:
                    self.data[start + lane] = byte


def padded(data: bytes, multiple: int) -> bytes:
    """`data` with zeros up to a multiple of bytes."""
    return bytes(data) + bytes(-len(data) % multiple)
