import random
import zlib

import pytest

from cotune_host import frames
from cotune_host.channel import Channel, Message, Unauthentic
from cotune_host.errors import LinkError, UsageError
from cotune_host.frames import Frame, FrameError, FrameLink, Silence, encode
from cotune_host.streams import SerialAddress, TcpAddress, parse_listen, parse_url


class Wire:
    """Gives back what it is sent, a few bytes at a time."""

    def __init__(self, data=b"", most=1 << 16):
        self.data, self._most, self._random = bytearray(data), most, random.Random(1)

    def send(self, data):
        self.data += data

    def receive(self, seconds):
        size = self._random.randint(1, self._most)
        piece, self.data[:size] = bytes(self.data[:size]), b""
        return piece


def channels(wire, client_token=b"same"):
    link = FrameLink(wire)
    nonces = bytes(32)
    client = Channel(link, client_token, nonces, is_agent=False)
    return client, Channel(link, b"same", nonces, is_agent=True)


@pytest.mark.parametrize("most", [1, 3, 4096])
def test_frames_survive_short_reads_and_text_between_them(most):
    generator = random.Random(most)
    bodies = [bytes(generator.choices(b"\xc0\xc1\xf5012", k=size)) for size in range(60)]
    link = FrameLink(Wire("login: µ\r\n".encode().join(encode(3, it) for it in bodies), most))
    assert [link.receive(1) for _ in bodies] == [Frame(3, body) for body in bodies]


def test_no_flipped_bit_gives_a_frame_and_the_next_frame_is_read():
    good = encode(3, b"payload \xc0\xc1\xf5")
    for bit in range(8 * len(good)):
        damaged = bytearray(good)
        damaged[bit // 8] ^= 1 << bit % 8
        link, received = FrameLink(Wire(damaged + encode(3, b"next"))), []
        while not received:
            try:
                received.append(link.receive(1))
            except FrameError as error:
                assert "checksum" in str(error)
        assert received == [Frame(3, b"next")]


@pytest.mark.parametrize("size", [frames.MAX_FRAME_BYTES, 10 * frames.MAX_FRAME_BYTES])
def test_an_oversized_frame_is_refused_and_the_next_is_read(size):
    link = FrameLink(Wire(encode(3, bytes(size)) + encode(3, b"next")))
    with pytest.raises(FrameError, match="exceeds the limit of 131072 bytes"):
        link.receive(1)
    assert link.receive(1).body == b"next"


def test_half_a_frame_is_reported_as_such():
    with pytest.raises(Silence, match="in the middle of a frame"):
        FrameLink(Wire(encode(3, b"payload")[:-3])).receive(0.01)


def test_another_version_is_named(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(frames, "VERSION", 9)
        data = encode(1, b"")
    with pytest.raises(frames.VersionError, match="version 9 met version 1"):
        FrameLink(Wire(data)).receive(1)


def test_messages_are_compressed():
    client, agent = channels(Wire())
    message = Message({"op": "put", "text": "a\nb"}, b"\n" + bytes(60_000))
    client.send(message)
    assert client.link.bytes_sent < 600
    assert agent.unseal(agent.link.receive(1)) == message


def test_a_frame_counts_once_in_one_direction_and_under_one_token():
    client, agent = channels(Wire())
    client.send(Message({}))
    frame = agent.link.receive(1)
    agent.unseal(frame)
    altered = Frame(frame.kind, frame.body + b" ")
    stranger, _ = channels(Wire(), b"other")
    stranger.send(Message({}))
    for receiver, wrong in (
        (agent, frame),
        (client, frame),
        (channels(Wire())[1], altered),
        (channels(Wire())[1], stranger.link.receive(1)),
    ):
        with pytest.raises(Unauthentic):
            receiver.unseal(wrong)


def test_a_message_that_inflates_past_the_limit_is_refused():
    client, agent = channels(Wire())
    client.send(Message({}, bytes(1 << 20)))
    assert client.link.bytes_sent < 2 * len(zlib.compress(bytes(1 << 20), 1))
    with pytest.raises(LinkError, match="exceeds the limit"):
        agent.unseal(agent.link.receive(1))


def test_urls():
    assert parse_url("tcp://pynq:81") == TcpAddress("pynq", 81)
    assert str(parse_url("tcp://[::1]")) == "tcp://[::1]:7460"
    assert parse_url("serial:COM3") == SerialAddress("COM3")
    assert parse_url("serial:/dev/ttyUSB1?baud=9600") == SerialAddress("/dev/ttyUSB1", 9600)
    assert parse_listen(":5") == TcpAddress("127.0.0.1", 5)


@pytest.mark.parametrize(
    "url",
    ["", "pynq:1", "tcp://", "tcp://a:b", "tcp://a:70000", "tcp://a/b", "tcp://a..b", "serial:"],
)
def test_bad_urls(url):
    with pytest.raises(UsageError, match="tcp://HOST:PORT or serial:PORT"):
        parse_url(url)
