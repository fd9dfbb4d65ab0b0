"""Each fault gives a clear error, and the next deployment works."""

import contextlib
import itertools
import time

import pytest

from cotune_host import Model, requests
from cotune_host.agent.server import Agent
from cotune_host.board import Design
from cotune_host.client import RemoteBoard
from cotune_host.errors import BoardError, BuildError, FirmwareError, LinkError, UsageError
from cotune_host.frames import END, START
from cotune_host.manifest import BuildFolder
from cotune_host.streams import open_stream, parse_url
from tests.host import fakes


def works(build, url):
    with Model(build, url) as model:
        return model.run(b"abcdef") == fakes.answer(b"abcdef")


class Cable:
    """Passes what is sent through `change`, and records it."""

    def __init__(self, url, change=lambda data: [data]):
        self._stream, self.change, self.sent = open_stream(parse_url(url), 5), change, b""
        self.receive, self.close = self._stream.receive, self._stream.close

    def send(self, data):
        for piece in self.change(data):
            self.sent += piece
            self._stream.send(piece)


@contextlib.contextmanager
def loaded(cable, patience=10):
    board = RemoteBoard(cable, fakes.TOKEN.encode(), insist=True, patience=patience)
    with contextlib.closing(board):
        board.load(Design("xc7z020clg400-1", 100, fakes.REGISTERS, 0x30000), fakes.bitstream())
        yield board


def test_short_writes(url):
    cable = Cable(url, lambda data: [data[at : at + 7] for at in range(0, len(data), 7)])
    with loaded(cable) as board:
        board.write(3, fakes.WEIGHT_DATA[:5000])
        assert board.read(3, 5000) == fakes.WEIGHT_DATA[:5000]


def test_transfers_of_many_chunks_and_reset(url, linux):
    with loaded(Cable(url)) as board:
        board.write(5, fakes.WEIGHT_DATA)
        linux.fabric.values["status"] = fakes.HALTED
        board.reset()
        assert (linux.fabric.values["status"], linux.fabric.values["reset"]) == (0, 0)
        assert board.read(5, fakes.WEIGHT_BYTES) == fakes.WEIGHT_DATA


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda data: [data[:40] + data[41:]], "corrupted on the way"),
        (lambda data: [START + bytes(140_000) + END], "exceeds the limit of 131072 bytes"),
        (lambda data: [data[:40]], "fell silent in the middle of a frame"),
    ],
)
def test_a_bad_frame(url, build, change, message, monkeypatch):
    cable = Cable(url)
    with loaded(cable) as board, monkeypatch.context() as patch:
        patch.setattr(Agent, "patience", 0.5 if "silent" in message else 5)
        cable.change = change
        with pytest.raises(LinkError, match=message):
            board.write(0, fakes.WEIGHT_DATA[:100])
        with pytest.raises(LinkError, match="closed"):
            board.read(0, 1)
    assert works(build, url)


def test_a_cable_pulled_mid_transfer_loses_only_what_was_under_way(url, build):
    cable, count = Cable(url), itertools.count()

    def pull_in_third_chunk(data):
        if len(data) > 10_000 and next(count) == 2:
            yield data[:5000]
            raise LinkError("pulled")
        yield data

    with loaded(cable) as board:
        cable.change = pull_in_third_chunk
        with pytest.raises(LinkError, match="pulled"):
            board.write_segments(BuildFolder(build).segments())
    with Model(build, url) as model:
        assert 18_000 < model.board.bytes_sent < 25_000


def test_an_agent_that_falls_silent(url, build):
    cable = Cable(url)
    with loaded(cable) as board:
        cable.change = lambda data: []
        with pytest.raises(LinkError, match=r"fell silent for 0\.1 s"):
            board.ask(requests.Reset(), patience=0.1)
    assert works(build, url)


def test_a_wrong_token(url, build, linux):
    with pytest.raises(LinkError, match="COTUNE_TOKEN is not the agent's"):
        Model(build, url, token="a guess")
    assert linux.fabric is None
    assert works(build, url)


def test_tcp_needs_a_token_and_serial_does_not(linux, build, monkeypatch):
    monkeypatch.delenv("COTUNE_TOKEN", raising=False)
    with fakes.serving(linux, "tcp") as url, pytest.raises(UsageError, match="set COTUNE_TOKEN"):
        Model(build, url)
    with fakes.serving(linux, "serial", token="") as url:
        assert works(build, url)
        Model(build, url, token="meant for another board").close()
        with pytest.raises(LinkError, match="COTUNE_TOKEN"), loaded(Cable(url)):
            pass


def test_the_token_never_travels(url):
    cable = Cable(url)
    with loaded(cable):
        assert fakes.TOKEN.encode() not in cable.sent


def test_an_agent_that_is_gone(linux, build):
    with fakes.serving(linux, "tcp") as url:
        model = Model(build, url, token=fakes.TOKEN)
    with pytest.raises(LinkError, match=r"stopping|connection"):
        model.run(b"abcdef")
    assert linux.fabric.values["reset"] == 1


def test_one_client_holds_the_board(url, build, monkeypatch):
    with Model(build, url) as first, monkeypatch.context() as patch:
        patch.setattr(Agent, "patience", 2)
        with pytest.raises((BoardError, LinkError), match=r"held by a client|exclusively lock"):
            Model(build, url)
        assert first.run(b"abcdef") == fakes.answer(b"abcdef")
    assert works(build, url)


def test_a_client_that_says_nothing_does_not_hold_the_board(tcp, build):
    with contextlib.closing(Cable(tcp)):
        assert works(build, tcp)


@pytest.mark.parametrize(
    ("request_", "message"),
    [
        (requests.Read(0x30000 - 1, 2), "outside the buffer"),
        (requests.Read(-1, 1), "outside the buffer"),
        (requests.Write(0x30000), "outside the buffer"),
        (requests.Execute(0x30000, 0, 1), "outside the buffer"),
        (requests.Execute(2, 0, 1), "multiple of 4"),
        (requests.Read(0, 70_000), "exceeds the limit"),
        (requests.Read("0", 1), r"read\.address is '0'"),
        (requests.Place(("unknown",), (0,)), "does not have the chunk"),
        (fakes.REGISTERS, "has no request"),
    ],
)
def test_the_agent_refuses_a_bad_request_and_goes_on(tcp, request_, message):
    with loaded(Cable(tcp)) as board:
        with pytest.raises(UsageError, match=message):
            board.ask(request_, b"x")
        assert len(board.read(0, 4)) == 4


@pytest.mark.parametrize(
    ("bitstream", "error", "message"),
    [
        (fakes.bitstream(part="7z010clg400"), BuildError, "for a 7z010clg400, and this board has"),
        (fakes.bitstream(design=78), BuildError, "not this build's"),
        (fakes.bitstream()[:-8], BuildError, "cut short"),
        (fakes.bitstream(design=0), BoardError, "its state is 'write error'"),
        (None, BuildError, "no bitstream"),
    ],
    ids=["part", "design", "short", "rejected", "none"],
)
def test_a_wrong_bitstream(tcp, build, bitstream, error, message):
    fakes.write_build(build, bits=bitstream)
    with pytest.raises(error, match=message):
        Model(build, tcp)
    assert works(fakes.write_build(build), tcp)


def test_a_build_for_another_part(tcp, tmp_path):
    with pytest.raises(BuildError, match="for xc7z010clg400-1, and this board has a 7z020"):
        Model(fakes.write_build(tmp_path / "zybo", part="xc7z010clg400-1"), tcp)


@pytest.mark.parametrize(
    ("program", "message"),
    [
        (b"TRAP", r"'second': trap, misaligned load at address 0x2101 \(program counter 0x3010\)"),
        (b"HANG", "'first': hung, and was stopped by the watchdog"),
        (b"WILD", "'first': bus error"),
        (b"IDLE", "6 of 6 bytes of output 'y' differ from simulation"),
    ],
)
def test_bad_firmware(url, build, tmp_path, program, message):
    assert works(build, url)
    with pytest.raises(FirmwareError, match=message):
        Model(fakes.write_build(tmp_path / "bad", program), url)
    assert works(build, url)


def test_a_long_run_keeps_the_client_waiting_and_ends_when_it_leaves(url, linux, build):
    linux.cycles_per_poll = 0
    cable, signs = Cable(url), []

    def leave_after_two_signs_of_life(seconds):
        if len(signs) == 2:
            raise KeyboardInterrupt
        signs.append(receive(seconds))
        return signs[-1]

    with loaded(cable) as board:
        board.write(fakes.ENTRY, b"HANG")
        receive, cable.receive = cable.receive, leave_after_two_signs_of_life
        with pytest.raises(KeyboardInterrupt):
            board.execute(fakes.ENTRY, log_address=0, cycle_limit=1 << 40)
    abandoned = linux.fabric
    while url.startswith("tcp") and not abandoned.values["reset"]:
        time.sleep(0.05)
    assert works(build, url)
    assert (abandoned.values["run"], abandoned.values["reset"]) == (0, 1)


def test_a_program_on_the_processor(tcp):
    with loaded(Cable(tcp)) as board:
        run = board.run_native(b"#!/bin/sh\ncat\n", fakes.WEIGHT_DATA)
        assert (run.output, run.emulated) == (fakes.WEIGHT_DATA, False)
        with pytest.raises(BoardError, match="status 3"):
            board.run_native(b"#!/bin/sh\nexit 3\n", b"")
