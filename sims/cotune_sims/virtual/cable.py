"""A serial cable between two programs on one machine."""

import os
import select
import threading
import tty

_POLL_SECONDS = 0.05
_READ_BYTES = 4096


class NullModem:
    """Two pseudo-terminals, `ports`, each of which receives what is sent to the other.

    Like a wire it never makes a sender wait, and either end may be closed and opened again.
    """

    def __init__(self) -> None:
        pairs = [os.openpty() for _ in range(2)]
        self._descriptors = [descriptor for pair in pairs for descriptor in pair]
        self.ports = [os.ttyname(slave) for _, slave in pairs]
        for master, slave in pairs:
            tty.setraw(slave)
            os.set_blocking(master, False)
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._relay, args=[it[0] for it in pairs])
        self._thread.start()

    def close(self) -> None:
        self._closing.set()
        self._thread.join()
        while self._descriptors:
            os.close(self._descriptors.pop())

    def _relay(self, first: int, second: int) -> None:
        other = {first: second, second: first}
        bound_for = {first: bytearray(), second: bytearray()}
        while not self._closing.is_set():
            waiting = [end for end in other if bound_for[end]]
            readable, writable, _ = select.select(list(other), waiting, [], _POLL_SECONDS)
            for end in readable:
                bound_for[other[end]] += os.read(end, _READ_BYTES)
            for end in writable:
                del bound_for[end][: os.write(end, bound_for[end])]
