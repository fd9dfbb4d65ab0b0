"""LiteDRAM's controller over its PHY model, through the serial line and the real client."""

import functools
import random
from dataclasses import replace

import pytest

from cotune.boards.uart import dram_setup
from cotune.readers import read_board
from cotune_bitstreams.memories.dram import generator
from cotune_host.bridge import READ, WRITE, BridgeBoard, BridgeLink
from cotune_host.device import Ending
from cotune_host.errors import BoardError
from cotune_sims.device import SimulatedDevice
from cotune_sims.dram.controller import SimulatedController, measure_timing
from cotune_sims.dram.phy_model import window_of
from tests.bitstreams.uart.cable import Cable
from tests.copier import copy
from tests.sims.programs import CONFIG, DATA, NOISE, assemble, command, execute

slow = functools.partial(pytest.param, marks=pytest.mark.slow)
SDRAM, ARTY = "ulx3s-85f-sdram", "arty-a7-100"
SPAN = 0x9000  # crosses the banks of every chip here, and comes back to their next rows


def board_of(name, data_bits=16):
    """With as fast a line as it can have."""
    board = read_board(name)
    lanes = {"dq": data_bits, **dict.fromkeys(("dm", "dqs_p", "dqs_n"), data_bits // 8)}
    pads = tuple((pad, ("A1",) * lanes.get(pad, len(it))) for pad, it in board.main_memory.pads)
    dram = replace(board.main_memory, pads=pads)
    return replace(
        board,
        bridge=replace(board.bridge, baud=int(board.clock_mhz * 1e6 / 12)),
        main_memory=dram,
        memory_bytes=dram.size_bytes,
        memory=measure_timing(dram.chip(board.clock_mhz)),
    )


def cable_to(board):
    return Cable(board, silence_cycles=100_000)  # as long as a checksum may take


def connect(board, cable):
    return BridgeBoard(cable, replace(cable.design, memory_bytes=0x1000), dram=dram_setup(board))


@pytest.fixture(
    scope="module",
    params=[(SDRAM, 16), slow((ARTY, 16)), slow((SDRAM, 8)), slow((ARTY, 8)), slow((ARTY, 32))],
    ids=lambda it: f"{it[0]} x{it[1]}",
)
def started(request):
    board = board_of(*request.param)
    cable = cable_to(board)
    return board, cable, connect(board, cable)


def random_copies(seed, rounds=1):
    """The slot copies bursts of any length and place, while the core stores single bytes."""
    draw, lines, written = random.Random(seed), [], []
    for index in range(24):
        beats, target = draw.randint(1, 16), 0x4000 + index * 0x800 + 8 * draw.randrange(200)
        lines.append(command(copy(DATA + 8 * draw.randrange(100), target, beats, end_step=False)))
        lines.append(f"li t0, {target + 8 * beats + 9}; li t1, {index + 1}; sb t1, 0(t0)")
        written.append((target - 8, 8 * beats + 24))
    loop = [f"li s1, {rounds}; 1:", *lines, "addi s1, s1, -1; bnez s1, 1b; wait; halt zero"]
    return [*assemble("\n".join(loop)), (DATA, NOISE[:0x400])], written


def test_bursts_give_the_simulators_bytes(started):
    board, _, device = started
    program, written = random_copies(seed=1)
    with SimulatedDevice(CONFIG, board.memory, 0x20000) as simulated:
        expected, found = (execute(it, program, log_address=0x3000) for it in (simulated, device))
        assert (found.ending, found.instructions) == (Ending.HALTED, expected.instructions)
        for address, size in written:
            assert device.read(address, size) == simulated.read(address, size)


def test_bursts_take_nearly_the_simulators_cycles(started):
    board, _, device = started
    # A run starts anywhere between two refreshes, which moves a single round's cycles by 5%.
    program, _ = random_copies(seed=1, rounds=16)
    with SimulatedDevice(CONFIG, board.memory, 0x20000) as simulated:
        expected, found = (execute(it, program, log_address=0x3000) for it in (simulated, device))
    assert found.ending is Ending.HALTED
    assert found.cycles == pytest.approx(expected.cycles, rel=0.01)


def test_the_whole_chip_is_there_and_nothing_beyond_it(started):
    board, _, device = started
    last = board.memory_bytes - 5
    device.write(last, b"abcde")
    assert (device.memory_bytes, device.read(last, 5)) == (board.memory_bytes, b"abcde")
    program = [*assemble(f"li t0, {board.memory_bytes + DATA}; sw t0, 0(t0); wait; 1: j 1b")]
    assert execute(device, [*program, (DATA, b"kept")]).ending is Ending.BUS_ERROR
    assert device.read(DATA, 4) == b"kept"


def test_a_second_client_finds_the_chip_started_and_sends_only_what_has_changed(started):
    board, cable, device = started
    image = bytearray(random.Random(2).randbytes(SPAN // 4))
    device.write_segments([(0x3F01, bytes(image))])  # over two of the address test's marks
    second = connect(board, cable)
    before = second.bytes_sent
    image[5000] ^= 1
    second.write_segments([(0x3F01, bytes(image))])
    assert 4096 < second.bytes_sent - before < 4096 + 200
    assert second.read(0x3F01, len(image)) == image


def test_a_chip_that_has_not_been_started_reads_wrongly():
    link = BridgeLink(cable_to(board_of(SDRAM)))
    link.ask(WRITE, 0, 4, b"abcd")
    assert link.ask(READ, 0, 4) != b"abcd"


@pytest.mark.slow
def test_levelling_ends_in_the_middle_of_each_lanes_window(monkeypatch):
    board, writes, real = board_of(ARTY), [], BridgeBoard._set_at
    monkeypatch.setattr(BridgeBoard, "_set_at", lambda *it: (writes.append(it[1:]), real(*it))[1])
    connect(board, cable_to(board))
    phy = dram_setup(board).levelling
    selections = [at for at, (offset, _) in enumerate(writes) if offset == phy.select]
    for lane in range(2):
        own = [offset for offset, _ in writes[selections[lane + 1] : selections[lane + 2]]]
        slip, delays = window_of(lane)
        assert (own.count(phy.next_slip), own.count(phy.next_delay)) == (slip, delays[5])


@pytest.mark.slow
def test_a_lane_that_never_works_is_named():
    board = board_of(ARTY)
    setup, cable = dram_setup(board), cable_to(board)
    narrow = replace(setup, levelling=replace(setup.levelling, slips=3))  # lane 1 needs a fourth
    with pytest.raises(BoardError, match="byte lane 1 reads correctly at 0 delays"):
        BridgeBoard(cable, cable.design, dram=narrow)


def test_refresh_takes_its_share_of_the_time():
    """The data sheet's refresh of 20 + 66 ns comes every 7.8 µs, and closes the row."""
    chip = read_board(SDRAM).memory.controller
    with SimulatedController(chip) as controller:
        cycles = controller.cycles([0] * 1000, beats=16, in_flight=4)
    assert 86 / 7812 < cycles / 64_000 - 1 < 0.04


def test_the_verilog_is_the_same_in_every_export(monkeypatch):
    monkeypatch.setattr(generator, "cached_text", lambda kind, key, make: make())
    chip = read_board(SDRAM).memory.controller
    (text,) = {generator.controller_verilog(chip) for _ in range(2)}
    assert "Date" not in text
    assert len({generator.phy_verilog(chip, "ecp5") for _ in range(5)}) == 1
