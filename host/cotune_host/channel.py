"""The handshake, and authenticated, compressed messages on top of frames."""

import hashlib
import hmac
import json
import os
import time
import zlib
from typing import Any, Dict, List, NamedTuple, Optional

from cotune_host.errors import LinkError, UsageError
from cotune_host.frames import Frame, FrameError, FrameLink, Kind, Silence, VersionError

TOKEN_VARIABLE = "COTUNE_TOKEN"
CHUNK_BYTES = 1 << 16  # the most data in one message
MAX_MESSAGE_BYTES = CHUNK_BYTES + (1 << 15)  # with its fields, uncompressed
NONCE_BYTES = 16
_TAG_BYTES = 16
_CLIENT, _AGENT = b"C", b"A"
_PLAIN, _DEFLATED = b"\0", b"\1"
_SHORTEST_DEFLATED_BYTES = 256


class Message(NamedTuple):
    fields: Dict[str, Any]
    data: bytes = b""


class Unauthentic(LinkError):
    """A message was not made with this session's key, or is out of turn."""


def find_token(token: Optional[str], *, required: bool) -> bytes:
    """`token`, or else the environment's. Empty if there is none."""
    token = os.environ.get(TOKEN_VARIABLE, "") if token is None else token
    if required and not token:
        raise UsageError(f"set {TOKEN_VARIABLE} to the secret that the agent and its clients share")
    return os.fsencode(token)


class Channel:
    """One end of a session. Every message is numbered, so none can be replayed or dropped."""

    def __init__(self, link: FrameLink, token: bytes, nonces: bytes, *, is_agent: bool) -> None:
        self.link = link
        self._key = hmac.digest(token, b"cotune session" + nonces, hashlib.sha256)
        self._own, self._other = (_AGENT, _CLIENT) if is_agent else (_CLIENT, _AGENT)
        self._counts = {_CLIENT: 0, _AGENT: 0}

    def send(self, message: Message) -> None:
        content = json.dumps(message.fields, separators=(",", ":")).encode() + b"\n" + message.data
        body = _PLAIN + content
        if len(content) >= _SHORTEST_DEFLATED_BYTES:
            body = min(body, _DEFLATED + zlib.compress(content, 1), key=len)
        self.link.send(Kind.SEALED, self._next_tag(self._own, body) + body)

    def unseal(self, frame: Frame) -> Message:
        """Nothing is decompressed or parsed before its tag is checked."""
        if frame.kind == Kind.REFUSAL:
            raise LinkError(f"the agent ended the session: {printable(frame.body)}")
        tag, body = frame.body[:_TAG_BYTES], frame.body[_TAG_BYTES:]
        expected = self._next_tag(self._other, body)
        if frame.kind != Kind.SEALED or not hmac.compare_digest(tag, expected):
            raise Unauthentic("a frame failed authentication")
        try:
            content = _inflate(body[1:]) if body[:1] == _DEFLATED else body[1:]
            text, _, data = content.partition(b"\n")
            return Message({**json.loads(text)}, data)
        except (zlib.error, ValueError, TypeError, RecursionError) as error:
            raise FrameError(f"a message is malformed: {error}") from error

    def _next_tag(self, sender: bytes, body: bytes) -> bytes:
        number = self._counts[sender].to_bytes(8, "little")
        self._counts[sender] += 1
        return hmac.digest(self._key, sender + number + body, hashlib.sha256)[:_TAG_BYTES]


def greet(link: FrameLink, token: bytes, seconds: float, *, insist: bool) -> Channel:
    """The client's side. Unless it `insist`s, it goes along with an agent that has no token.

    The client's first message is its response to the challenge, and the answer is the agent's.
    """
    nonce = os.urandom(NONCE_BYTES)
    link.send(Kind.HELLO, nonce)
    deadline, clue = time.monotonic() + seconds, "is cotune-agent running there?"
    while True:
        # A serial line may still hold what was meant for the previous client.
        try:
            frame = link.receive(deadline - time.monotonic(), strict=True)
        except Silence:
            raise LinkError(f"no agent answered within {seconds:g} s; {clue}") from None
        except VersionError:
            raise
        except FrameError as error:
            clue = str(error)
            continue
        if frame.kind == Kind.REFUSAL:
            clue = printable(frame.body)
        elif frame.kind == Kind.CHALLENGE and frame.body.startswith(nonce):
            nonces, has_token = frame.body[: 2 * NONCE_BYTES], any(frame.body[2 * NONCE_BYTES :])
            return Channel(link, token if has_token or insist else b"", nonces, is_agent=False)


def challenge(link: FrameLink, hello: Frame, token: bytes) -> Channel:
    """The agent's side."""
    if hello.kind != Kind.HELLO or len(hello.body) != NONCE_BYTES:
        raise FrameError("there is no session; connect again")
    nonces = hello.body + os.urandom(NONCE_BYTES)
    link.send(Kind.CHALLENGE, nonces + bytes([bool(token)]))
    return Channel(link, token, nonces, is_agent=True)


def split(data: bytes) -> List[bytes]:
    """Into the chunks that messages can carry."""
    return [data[start : start + CHUNK_BYTES] for start in range(0, len(data), CHUNK_BYTES)]


def printable(text: bytes) -> str:
    """Text from the other end must not steer a terminal."""
    return "".join(it if it.isprintable() else "?" for it in text[:1000].decode(errors="replace"))


def _inflate(data: bytes) -> bytes:
    inflater = zlib.decompressobj()
    content = inflater.decompress(data, MAX_MESSAGE_BYTES)
    if not inflater.eof:
        raise ValueError(f"it is cut short, or exceeds the limit of {MAX_MESSAGE_BYTES} bytes")
    return content
