"""A serial port, through pyserial on a pseudo-terminal."""

import contextlib

import serial

from cotune_host.streams import SerialAddress, SerialStream
from cotune_sims.virtual.cable import NullModem


def test_an_open_port_is_never_set_up_again(monkeypatch):
    data, received = bytes(range(256)) * 20, b""
    with contextlib.ExitStack() as held:
        cable = held.enter_context(contextlib.closing(NullModem()))
        one, other = (
            held.enter_context(contextlib.closing(SerialStream(SerialAddress(port, 9600))))
            for port in cable.ports
        )
        monkeypatch.delattr(serial.Serial, "_reconfigure_port")
        assert (other.receive(0), other.receive(0.05)) == (b"", b"")
        one.send(data)
        while len(received) < len(data):
            received += other.receive(0)
    assert received == data
