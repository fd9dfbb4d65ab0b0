"""Frames on a byte stream: delimited, versioned and checksummed.

Delimiters never occur inside a frame, so a receiver finds the next one whatever came before: half
a frame from a pulled cable, or a console's text. No UTF-8 text holds any of the three marks.
"""

import enum
import re
import time
import zlib
from typing import NamedTuple, Optional

from cotune_host.errors import LinkError
from cotune_host.streams import Stream

VERSION = 1
MAX_FRAME_BYTES = 1 << 17  # before escaping
START, END, ESCAPE = b"\xc1", b"\xc0", b"\xf5"
_ESCAPES = ((ESCAPE, ESCAPE + b"2"), (START, ESCAPE + b"1"), (END, ESCAPE + b"0"))
_DELIMITER = re.compile(b"[" + START + END + b"]")
_HEADER_BYTES, _CHECKSUM_BYTES = 2, 4


class Kind(enum.IntEnum):
    HELLO = 1
    CHALLENGE = 2
    SEALED = 3  # an authenticated message
    REFUSAL = 4  # why the sender has ended the session, as text


class Frame(NamedTuple):
    kind: int
    body: bytes


class FrameError(LinkError):
    """A frame was unusable. The stream is not: the next frame can be read."""


class Silence(LinkError):
    """No whole frame came in time."""


class VersionError(FrameError):
    """The other end speaks another version of the protocol."""


def encode(kind: int, body: bytes) -> bytes:
    data = bytes([VERSION, kind]) + body
    data += zlib.crc32(data).to_bytes(_CHECKSUM_BYTES, "little")
    for mark, escaped in _ESCAPES:
        data = data.replace(mark, escaped)
    return START + data + END


def _decode(data: bytes) -> Frame:
    for mark, escaped in reversed(_ESCAPES):
        data = data.replace(escaped, mark)
    if len(data) > MAX_FRAME_BYTES:
        raise _oversized()
    content, checksum = data[:-_CHECKSUM_BYTES], data[-_CHECKSUM_BYTES:]
    if len(content) < _HEADER_BYTES or zlib.crc32(content) != int.from_bytes(checksum, "little"):
        raise FrameError("a frame was corrupted on the way: its checksum is wrong")
    if content[0] != VERSION:
        raise VersionError(
            f"protocol version {content[0]} met version {VERSION}; "
            "run the agent that this version of cotune builds"
        )
    return Frame(content[1], content[_HEADER_BYTES:])


def _oversized() -> FrameError:
    return FrameError(f"a frame exceeds the limit of {MAX_FRAME_BYTES} bytes")


class FrameLink:
    """Sends and receives frames, and counts the bytes that it sends."""

    def __init__(self, stream: Stream) -> None:
        self.bytes_sent = 0
        self._stream = stream
        self._unread = b""
        self._partial: Optional[bytearray] = None  # None between frames

    def send(self, kind: Kind, body: bytes) -> None:
        data = encode(kind, body)
        self._stream.send(data)
        self.bytes_sent += len(data)

    def receive(self, seconds: float, *, strict: bool = False) -> Frame:
        """Raises `Silence` after `seconds` without a byte of a frame, or if `strict`, in all."""
        deadline = time.monotonic() + seconds
        while True:
            frame = self._take_frame()
            if frame is not None:
                return frame
            remaining = deadline - time.monotonic()
            if remaining <= 0:
                where = " in the middle of a frame" if self.is_mid_frame else ""
                raise Silence(f"the other end fell silent{where} for {seconds:g} s")
            if self._fill(remaining) and not strict and (self.is_mid_frame or self._has_start):
                deadline = time.monotonic() + seconds

    def wait(self, seconds: float) -> bool:
        """Whether a frame has begun, or begins in the first bytes to arrive within `seconds`."""
        if not (self.is_mid_frame or self._has_start):
            self._fill(seconds)
        return self.is_mid_frame or self._has_start

    def drop_partial(self) -> None:
        self._partial = None

    def close(self) -> None:
        self._stream.close()

    @property
    def is_mid_frame(self) -> bool:
        return self._partial is not None

    @property
    def _has_start(self) -> bool:
        return START in self._unread

    def _fill(self, seconds: float) -> bool:
        self._unread = self._stream.receive(seconds)
        return bool(self._unread)

    def _take_frame(self) -> Optional[Frame]:
        while self._unread:
            match = _DELIMITER.search(self._unread)
            end = match.start() if match else len(self._unread)
            partial, content = self._partial, self._unread[:end]
            self._unread = self._unread[end + 1 :]
            if match:
                self._partial = bytearray() if match.group() == START else None
            if partial is None or (match and match.group() == START):
                continue
            partial += content
            if match:
                return _decode(bytes(partial))
            if len(partial) > 2 * MAX_FRAME_BYTES:  # escaping at most doubles a frame
                self._partial = None
                raise _oversized()
        return None
