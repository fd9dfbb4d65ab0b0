"""Byte streams over TCP and serial ports, and the URLs that name them."""

import contextlib
import select
import socket
import time
from typing import Iterator, NamedTuple, Optional, Protocol, Union
from urllib.parse import urlsplit

from cotune_host.errors import LinkError, UsageError

DEFAULT_PORT = 7460
DEFAULT_BAUD = 115200
_SEND_SECONDS = 30.0
_SERIAL_POLL_SECONDS = 0.02
_RECEIVE_BYTES = 1 << 16
# A peer whose cable is pulled sends nothing at all. With these, it is given up after 15 s.
_KEEPALIVE = {"TCP_KEEPIDLE": 5, "TCP_KEEPINTVL": 2, "TCP_KEEPCNT": 5, "TCP_USER_TIMEOUT": 15_000}


class TcpAddress(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"tcp://{host}:{self.port}"


class SerialAddress(NamedTuple):
    port: str
    baud: Optional[int] = None

    def __str__(self) -> str:
        return f"serial:{self.port}" + (f"?baud={self.baud}" if self.baud else "")


Address = Union[TcpAddress, SerialAddress]


def parse_url(url: str) -> Address:
    """`tcp://HOST:PORT` or `serial:PORT`, the latter optionally with `?baud=N`."""
    scheme, colon, rest = url.partition(":")
    url = scheme.lower() + colon + rest
    with contextlib.suppress(ValueError):
        if url.startswith("serial:"):
            port, has_baud, baud = url[len("serial:") :].partition("?baud=")
            if port and not (has_baud and int(baud) < 1):
                return SerialAddress(port, int(baud) if has_baud else None)
        elif url.startswith("tcp://"):
            parts = urlsplit(url)
            if parts.hostname and url.rstrip("/") == f"tcp://{parts.netloc}" and "@" not in url:
                parts.hostname.encode("idna")
                return TcpAddress(
                    parts.hostname, DEFAULT_PORT if parts.port is None else parts.port
                )
    raise UsageError(f"{url!r} is no device URL; write tcp://HOST:PORT or serial:PORT")


def parse_listen(text: str) -> Address:
    """A URL, or `HOST:PORT`, or `:PORT` for loopback."""
    if text.lower().startswith(("serial:", "tcp://")):
        return parse_url(text)
    with contextlib.suppress(UsageError):
        if ":" in text:
            return parse_url(f"tcp://127.0.0.1{text}" if text.startswith(":") else f"tcp://{text}")
    raise UsageError(f"cannot listen on {text!r}; write HOST:PORT, such as 127.0.0.1:7460")


class Stream(Protocol):
    """Both calls raise `LinkError` once the other end is gone."""

    def receive(self, seconds: float) -> bytes:
        """Whatever arrives first, or nothing after `seconds`."""

    def send(self, data: bytes) -> None: ...

    def close(self) -> None: ...


def open_stream(address: Address, seconds: float) -> Stream:
    if isinstance(address, SerialAddress):
        return SerialStream(address)
    with _link_errors(f"cannot connect to {address}"):
        return SocketStream(socket.create_connection(address, seconds))


class SocketStream:
    def __init__(self, connection: socket.socket) -> None:
        self._socket = connection
        connection.settimeout(_SEND_SECONDS)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        for name, value in _KEEPALIVE.items():
            if hasattr(socket, name):
                connection.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)

    def receive(self, seconds: float) -> bytes:
        with _link_errors("the connection was lost"):
            if not select.select([self._socket], [], [], seconds)[0]:
                return b""
            data = self._socket.recv(_RECEIVE_BYTES)
        if not data:
            raise LinkError("the connection was closed by the other end")
        return data

    def send(self, data: bytes) -> None:
        with _link_errors("the connection was lost"):
            self._socket.sendall(data)

    def close(self) -> None:
        self._socket.close()


class SerialStream:
    """Holds the port's lock, so that a second program cannot talk over this one.

    The timeouts never change: pyserial would set the whole port up again, which on macOS and
    Windows corrupts what an FTDI chip is still sending.
    """

    def __init__(self, address: SerialAddress) -> None:
        try:
            import serial
        except ImportError as error:
            raise UsageError("a serial port needs pyserial: pip install pyserial") from error
        baud = address.baud or DEFAULT_BAUD
        self._bytes_per_second = max(baud // 10, 1)
        with _link_errors(f"cannot open {address}"):
            self._port = serial.Serial(
                address.port,
                baud,
                timeout=_SERIAL_POLL_SECONDS,
                write_timeout=_SEND_SECONDS,
                exclusive=True,
            )

    def receive(self, seconds: float) -> bytes:
        deadline = time.monotonic() + seconds
        with _link_errors("the serial port was lost"):
            first = b""
            while not first and time.monotonic() < deadline:
                first = self._port.read(1)
            return first + self._port.read(self._port.in_waiting)

    def send(self, data: bytes) -> None:
        with _link_errors("the serial port was lost"):
            for start in range(0, len(data), self._bytes_per_second):
                self._port.write(data[start : start + self._bytes_per_second])

    def close(self) -> None:
        self._port.close()


@contextlib.contextmanager
def _link_errors(what: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError) as error:  # the latter is for a refused baud rate
        raise LinkError(f"{what}: {getattr(error, 'strerror', None) or error}") from error
