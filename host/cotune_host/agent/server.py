"""Admits clients over TCP or a serial port, one at a time."""

import contextlib
import logging
import select
import socket
import threading
from typing import List, Optional

from cotune_host.agent.chunks import ChunkStore
from cotune_host.agent.session import Session, error_message
from cotune_host.agent.zynq import Setup
from cotune_host.channel import TOKEN_VARIABLE, Channel, Message, Unauthentic, challenge
from cotune_host.errors import BoardError, HostError, LinkError, UsageError
from cotune_host.frames import Frame, FrameLink, Kind
from cotune_host.streams import SocketStream, Stream, TcpAddress

logger = logging.getLogger(__name__)

MAX_CONNECTIONS = 16
_POLL_SECONDS = 0.1  # how soon `stop` takes effect


class Agent:
    """`patience` is how many seconds it waits for a handshake, the rest of a frame, or its turn."""

    patience = 5.0

    def __init__(self, setup: Setup, token: bytes) -> None:
        self._setup, self._token = setup, token
        self._store = ChunkStore()
        self._turn = threading.Lock()
        self._holder = ""
        self._stopping = threading.Event()

    def stop(self) -> None:
        """Makes the `serve_` calls stop any run, reset the design and return."""
        self._stopping.set()

    def serve_tcp(self, listener: socket.socket) -> None:
        if not self._token:
            raise UsageError(f"over TCP the agent needs {TOKEN_VARIABLE}")
        threads: List[threading.Thread] = []
        try:
            while not self._stopping.is_set():
                if not select.select([listener], [], [], _POLL_SECONDS)[0]:
                    continue
                threads = [thread for thread in threads if thread.is_alive()]
                with contextlib.suppress(ConnectionError):
                    connection, peer = listener.accept()
                    if len(threads) >= MAX_CONNECTIONS:
                        connection.close()
                        continue
                    threads.append(threading.Thread(target=self._greet, args=(connection, peer[0])))
                    threads[-1].start()
        finally:
            self.stop()
            for thread in threads:
                thread.join()

    def serve_serial(self, stream: Stream) -> None:
        """A line has no connections, so a new handshake is what ends an abandoned session."""
        link, hello = FrameLink(stream), None
        while not self._stopping.is_set():
            if hello is not None or link.wait(_POLL_SECONDS):
                hello = self._converse(link, hello, "the serial port")

    def _greet(self, connection: socket.socket, peer: str) -> None:
        with connection:
            self._converse(FrameLink(SocketStream(connection)), None, peer)

    def _converse(self, link: FrameLink, hello: Optional[Frame], peer: str) -> Optional[Frame]:
        """One session. Returns the next one's first frame, if that is what ended it."""
        try:
            hello = hello or link.receive(self.patience, strict=True)
            channel = challenge(link, hello, self._token)
            response = link.receive(self.patience, strict=True)
            if response.kind == Kind.HELLO:
                return response
            try:
                first = channel.unseal(response)
            except Unauthentic:
                raise LinkError(f"{TOKEN_VARIABLE} is not the agent's") from None
            return self._hold_board(channel, first, peer)
        except Exception as error:  # whatever one session meets, the next client is served
            logger.warning("%s: %s", peer, error, exc_info=not isinstance(error, HostError))
            link.drop_partial()
            with contextlib.suppress(LinkError):
                link.send(Kind.REFUSAL, str(error).encode(errors="replace"))
        return None

    def _hold_board(self, channel: Channel, message: Message, peer: str) -> Optional[Frame]:
        if not self._turn.acquire(timeout=self.patience):
            busy = BoardError(f"the board is held by a client at {self._holder}; try again later")
            channel.send(error_message(busy))
            return None
        self._holder = peer
        logger.info("%s holds the board", peer)
        session = Session(channel, self._setup, self._store, self._check_running)
        with contextlib.ExitStack() as held:
            held.callback(self._turn.release)
            held.callback(session.unload)
            session.answer(message)
            while not session.is_over:
                frame = self._next_frame(channel.link)
                if frame.kind == Kind.HELLO:
                    return frame
                session.answer(channel.unseal(frame))
        return None

    def _next_frame(self, link: FrameLink) -> Frame:
        """A client may be idle for as long as it likes, but not in the middle of a frame."""
        self._check_running()
        while not link.wait(_POLL_SECONDS):
            self._check_running()
        return link.receive(self.patience)

    def _check_running(self) -> None:
        if self._stopping.is_set():
            raise LinkError("the agent is stopping")


def listen(address: TcpAddress) -> socket.socket:
    family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
    try:
        return socket.create_server(address, family=family)
    except OSError as error:
        raise UsageError(f"cannot listen on {address}: {error.strerror}") from error
