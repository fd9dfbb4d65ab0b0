from collections import defaultdict
from types import SimpleNamespace

import pytest

from cotune_sims.bench import Axi3Monitor, RuleViolation, Stalls, StreamMonitor


def play(make_monitor, cycles):
    """Samples pins that have each cycle's values, and are otherwise 0."""
    pins = defaultdict(lambda: SimpleNamespace(value=0))
    monitor = make_monitor(pins)
    samples = []
    for values in cycles:
        for name, pin in pins.items():
            pin.value = values.get(name, 0)
        samples.append(monitor.sample())
    return samples


def stream(pins):
    return StreamMonitor(pins, "")


def bus(pins):
    return Axi3Monitor(pins, "")


def transfer(channel, **fields):
    return {channel + name: value for name, value in ({"valid": 1, "ready": 1} | fields).items()}


def address(channel, beats=1, **fields):
    return transfer(channel, **{"len": beats - 1, "size": 3, "burst": 1} | fields)


def test_a_stream_gives_each_payload_once():
    cycles = [{"payload": 9}, transfer("", payload=1, ready=0), transfer("", payload=1)]
    assert play(stream, [*cycles, transfer("", payload=2)]) == [None, None, (1,), (2,)]


@pytest.mark.parametrize(
    ("then", "message"), [({"payload": 1}, "valid fell"), (transfer("", payload=2), "changed")]
)
def test_an_offer_must_stand(then, message):
    with pytest.raises(RuleViolation, match=message):
        play(stream, [transfer("", payload=1, ready=0), then])


def test_data_may_come_before_its_address():
    cycles = [transfer("w", data=5, strb=1), transfer("w", data=6, strb=3, last=1)]
    cycles += [address("aw", 2, addr=0xFF0), transfer("b")]
    writes = [sample.write for sample in play(bus, cycles)]
    assert writes == [None, None, ((0xFF0, 2), [(5, 1), (6, 3)]), None]


@pytest.mark.parametrize(
    ("cycles", "message"),
    [
        ([address("ar", 2, addr=0xFF8)], "crosses a 4 KiB page"),
        ([address("aw", 16, addr=0x1F88)], "crosses a 4 KiB page"),
        ([address("ar", addr=4)], "does not start on a beat"),
        ([address("ar", size=2)], "has size 2"),
        ([address("aw", burst=2)], "has burst 2"),
        ([address("ar", id=1)], "has id 1"),
        ([transfer("w", id=1)], "ID is 1"),
        ([address("ar", ready=0), address("ar", addr=8)], "ar: the payload changed"),
        ([address("aw", ready=0), {}], "aw: valid fell"),
        ([transfer("w", ready=0), transfer("w", strb=1)], "w: the payload changed"),
        ([address("aw", 2), transfer("w", last=1)], "last beat does not match"),
        ([address("aw", 1), transfer("w")], "last beat does not match"),
        ([transfer("w", last=1), address("aw", 2)], "last beat does not match"),
        ([transfer("w")] * 16, "no last beat"),
        ([address("ar") | transfer("r", last=1)], "answer to no read"),
        ([address("ar", 2), transfer("r", last=1)], "r: the last beat"),
        ([address("aw"), transfer("b")], "answer to no write"),
        ([address("ar"), transfer("r", last=1, ready=0)], "ready is low"),
    ],
)
def test_each_bus_rule_is_checked(cycles, message):
    play(bus, cycles[:-1])
    with pytest.raises(RuleViolation, match=message):
        play(bus, cycles)


def test_stalls_are_seeded_and_take_their_share_of_cycles():
    first, again = Stalls(0.3, 1), Stalls(0.3, 1)
    stalled = [first() for _ in range(50_000)]
    assert stalled == [again() for _ in stalled]
    assert sum(stalled) / len(stalled) == pytest.approx(0.3, abs=0.03)
