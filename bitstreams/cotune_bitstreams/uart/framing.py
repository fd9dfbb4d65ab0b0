"""Frames on a byte stream: SLIP's escapes (RFC 1055), and zlib's CRC-32, low byte first."""

from amaranth import Module, Mux, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.crc.catalog import CRC32_ISO_HDLC
from amaranth.lib.wiring import In, Out

END, ESCAPE, ESCAPED_END, ESCAPED_ESCAPE = 0xC0, 0xDB, 0xDC, 0xDD
CRC_BYTES = 4
FRAME_BYTE = data.StructLayout({"data": 8, "last": 1})


class Unframer(wiring.Component):
    """Undoes escapes, in two cycles. It cannot be held up, and takes a byte every third cycle.

    `start` pulses for each END. With each byte of `o`, `intact` says whether the bytes since then,
    or since the last pulse on `restart`, end in their own CRC.
    """

    i: In(stream.Signature(8, always_ready=True))
    o: Out(stream.Signature(8, always_ready=True))
    start: Out(1)
    restart: In(1)
    intact: Out(1)

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.crc = crc = CRC32_ISO_HDLC(data_width=8).create()
        byte, escaped = self.i.payload, Signal()
        m.d.sync += self.start.eq(self.i.valid & (byte == END))
        m.d.sync += crc.valid.eq(self.i.valid & (byte != END) & (byte != ESCAPE))
        with m.If(self.i.valid):
            m.d.sync += escaped.eq(byte == ESCAPE)
            m.d.sync += crc.data.eq(Mux(escaped, Mux(byte == ESCAPED_END, END, ESCAPE), byte))
        m.d.comb += crc.start.eq(self.start | self.restart)
        m.d.sync += self.o.valid.eq(crc.valid)
        m.d.comb += [self.o.payload.eq(crc.data), self.intact.eq(crc.match_detected)]
        return m


class Framer(wiring.Component):
    """Sends END, the bytes of `i` up to the `last`, their CRC, and END, as `o` takes them."""

    i: In(stream.Signature(FRAME_BYTE))
    o: Out(stream.Signature(8))

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.crc = crc = CRC32_ISO_HDLC(data_width=8).create()
        byte, in_crc, crc_bytes_sent = Signal(8), Signal(), Signal(range(CRC_BYTES + 1))
        m.d.comb += crc.data.eq(self.i.payload.data)

        def offer(value: Signal | int, then: str) -> None:
            m.d.comb += [self.o.valid.eq(1), self.o.payload.eq(value)]
            with m.If(self.o.ready):
                m.next = then

        with m.FSM():
            with m.State("idle"), m.If(self.i.valid):
                m.d.comb += crc.start.eq(1)
                m.d.sync += [in_crc.eq(0), crc_bytes_sent.eq(0)]
                offer(END, then="choosing")
            with m.State("choosing"):
                with m.If(crc_bytes_sent == CRC_BYTES):
                    offer(END, then="idle")
                with m.Elif(in_crc):
                    m.d.sync += byte.eq(crc.crc.word_select(crc_bytes_sent[:2], 8))
                    m.d.sync += crc_bytes_sent.eq(crc_bytes_sent + 1)
                    m.next = "sending"
                with m.Else():
                    m.d.comb += [self.i.ready.eq(1), crc.valid.eq(self.i.valid)]
                    with m.If(self.i.valid):
                        m.d.sync += [byte.eq(self.i.payload.data), in_crc.eq(self.i.payload.last)]
                        m.next = "sending"
            with m.State("sending"):
                with m.If(byte.matches(END, ESCAPE)):
                    offer(ESCAPE, then="escaping")
                with m.Else():
                    offer(byte, then="choosing")
            with m.State("escaping"):
                offer(Mux(byte == END, ESCAPED_END, ESCAPED_ESCAPE), then="choosing")
        return m
