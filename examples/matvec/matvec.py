"""A matrix-vector unit for int8 dense layers, as a cotune plug-in. See docs/guide/plugins.md.

A dense layer uses each weight once, so it can go no faster than memory: eight weights a cycle.
Eight multipliers keep up with that.
"""

from dataclasses import dataclass

import numpy as np
from amaranth import Module, Mux, Signal
from amaranth.lib import wiring
from amaranth.lib.memory import Memory

from cotune.plugin import (
    SLOT,
    Activity,
    CommandInfo,
    CommandList,
    DType,
    Epilogue,
    Family,
    Manual,
    Operand,
    ReadArbiter,
    Reader,
    Unsupported,
    delay,
    epilogue_constants,
    lower,
    request_run,
    tree,
)

LANES = 8  # the bytes in a beat of the bus
TILE_UNITS = 512  # outputs whose constants the epilogue holds
LONGEST = 32768

CONSTANTS, VECTOR, OUTPUT, LAST_OUTPUT, MULTIPLY = range(5)
COMMANDS = [
    CommandInfo("constants", CONSTANTS, "loads rs2 bytes of epilogue constants from rs1"),
    CommandInfo("vector", VECTOR, "loads a vector of rs2 values from rs1"),
    CommandInfo("output", OUTPUT, "sends the next rs2 results to rs1"),
    CommandInfo("last_output", LAST_OUTPUT, "the same, and ends the step"),
    CommandInfo("multiply", MULTIPLY, "multiplies by rs2 bytes of weights at rs1, a row a result"),
]


class MatVec(wiring.Component):
    """Keeps the vector, and streams the weights past it at eight a cycle.

    It runs one command at a time. A result reaches the bus about 30 cycles after its last weights
    arrive. If the epilogue has no room, the weights wait.
    """

    def __init__(self, length):
        self.length = length
        super().__init__(SLOT)

    def elaborate(self, platform):
        m = Module()
        m.submodules.reader = reader = Reader()
        m.submodules.epilogue = epilogue = Epilogue(lanes=1, slack_chunks=20)
        m.submodules.arbiter = arbiter = ReadArbiter(2)
        wiring.connect(m, reader.bus, arbiter.masters[0])
        wiring.connect(m, epilogue.read, arbiter.masters[1])
        wiring.connect(m, arbiter.bus, wiring.flipped(self.read))
        wiring.connect(m, epilogue.write, wiring.flipped(self.write))
        wiring.connect(m, epilogue.step_done, wiring.flipped(self.step_done))

        m.submodules.vector = vector = Memory(shape=64, depth=self.length // LANES, init=[])
        store, load = vector.write_port(), vector.read_port()
        command, job = self.command.payload, epilogue.job.payload
        bytes_left, unit = Signal(28), Signal(range(TILE_UNITS))
        beat, last_beat = Signal.like(load.addr), Signal.like(load.addr)
        count = Mux(bytes_left < LANES, bytes_left[:3], LANES)
        multiplies, ends_row, ends_command = Signal(), beat == last_beat, bytes_left <= LANES
        m.d.comb += [store.addr.eq(beat), store.data.eq(reader.o.data), load.addr.eq(beat)]
        with m.If(reader.region.ready):
            m.d.sync += reader.region.valid.eq(0)

        with m.FSM() as fsm:
            with m.State("idle"):
                # An earlier step's output may be this one's input, so it must be stored first.
                is_due = (command.funct == MULTIPLY) | ~epilogue.busy
                m.d.comb += self.command.ready.eq(is_due)
                with m.If(self.command.valid & is_due):
                    m.d.sync += [bytes_left.eq(command.rs2), beat.eq(0), unit.eq(0)]
                    with m.If((command.funct == VECTOR) | (command.funct == MULTIPLY)):
                        m.d.sync += request_run(reader.region.payload, command.rs1, command.rs2)
                        m.d.sync += reader.region.valid.eq(1)
                    with m.Else():
                        m.d.comb += epilogue.job.valid.eq(1)
                    with m.If(command.funct == VECTOR):
                        m.next = "vector"
                    with m.Elif(command.funct == MULTIPLY):
                        m.next = "multiply"
            with m.State("vector"), m.If(reader.o.available >= count):
                m.d.comb += [reader.o.take.eq(count), store.en.eq(1)]
                m.d.sync += [bytes_left.eq(bytes_left - LANES), beat.eq(beat + 1)]
                m.d.sync += last_beat.eq(beat)
                with m.If(ends_command):
                    m.next = "idle"
            with m.State("multiply"), m.If((reader.o.available == LANES) & epilogue.room):
                m.d.comb += [reader.o.take.eq(LANES), multiplies.eq(1)]
                m.d.sync += [bytes_left.eq(bytes_left - LANES), unit.eq(unit + ends_row)]
                m.d.sync += beat.eq(Mux(ends_row, 0, beat + 1))
                with m.If(ends_command):
                    m.next = "idle"
        m.d.comb += [
            job.constants.eq(command.funct == CONSTANTS),
            job.ends_step.eq(command.funct == LAST_OUTPUT),
            job.read_address.eq(command.rs1),
            job.write_address.eq(command.rs1),
            job.extent.run_bytes.eq(command.rs2),
            job.extent.runs.eq(1),
            job.extent.rows.eq(1),
            self.busy.eq(~fsm.ongoing("idle") | epilogue.busy),
            self.activity.eq(Mux(multiplies, Activity.COMPUTE, Activity.MEMORY)),
        ]

        # One cycle to read the vector, one to multiply, three to add, and one to accumulate.
        weights = delay(m, reader.o.data)
        products = [
            delay(
                m, load.data.word_select(i, 8).as_signed() * weights.word_select(i, 8).as_signed()
            )
            for i in range(LANES)
        ]
        beat_sum, total = tree(m, products, lambda a, b: a + b), epilogue.sums[0]
        starts_row = delay(m, beat == 0, 5)
        with m.If(delay(m, multiplies, 5, reset=True)):
            m.d.sync += total.eq(Mux(starts_row, 0, total) + beat_sum)
        latency, chunk = 6 + epilogue.scale_latency, epilogue.chunks
        m.d.comb += [
            epilogue.entry.eq(delay(m, unit, 6)),
            chunk.valid.eq(delay(m, multiplies & ends_row, latency, reset=True)),
            chunk.payload.last.eq(delay(m, ends_command, latency)),
            chunk.payload.data.eq(epilogue.scaled),
            chunk.payload.count.eq(1),
        ]
        return m


@dataclass(frozen=True)
class MatVecDesign:
    length: int  # of the longest vector

    def __post_init__(self):
        if not 2 * LANES <= self.length <= LONGEST or self.length % LANES:
            raise ValueError(f"length is {self.length}; it must be 16, 24, 32 ... {LONGEST}")

    def __str__(self):
        return f"matvec:{self.length}"

    def build(self):
        return MatVec(self.length)


class MatVecFamily(Family):
    name = "matvec"

    def designs(self, steps, dtype, fpga_family, parameters=""):
        if dtype is not DType.INT8:
            raise ValueError("matvec computes in int8 only")
        if parameters:
            return [MatVecDesign(int(parameters))]
        layers = [step.head.operator for step in steps if step.head.operator.type == "dense"]
        longest = max((layer.input_shape.channels for layer in layers), default=0)
        # Shorter vectors would save no block RAM.
        return [MatVecDesign(min(max(1024, 1 << (longest - 1).bit_length()), LONGEST))]

    def commands(self, design, step, schedule):
        layer = step.head.operator
        if layer.type != "dense" or len(step.inputs) > 1:
            raise Unsupported("it runs dense layers, without a residual")
        (rows, _, length), units = layer.input_shape, len(layer.weights)
        if length > design.length:
            raise Unsupported(f"the vector has {length} values; the limit is {design.length}")
        # Zeros fill each row's last beat, so that whatever follows the vector adds nothing.
        matrix = np.pad(layer.weights.reshape(units, length), ((0, 0), (0, -length % LANES)))
        commands, constants = CommandList(), b""
        for first in range(0, units, TILE_UNITS):
            tile = np.arange(first, min(first + TILE_UNITS, units))
            scales, weights = epilogue_constants(lower(step), tile, lanes=1), matrix[tile].tobytes()
            commands.issue(CONSTANTS, Operand(len(constants), "constants"), len(scales))
            constants += scales
            for row in range(rows):
                is_last = row == rows - 1 and tile[-1] == units - 1
                target = Operand(row * units + first, "output")
                commands.issue(VECTOR, Operand(row * length, "input0"), length)
                commands.issue(LAST_OUTPUT if is_last else OUTPUT, target, len(tile))
                commands.issue(MULTIPLY, Operand(len(constants), "constants"), len(weights))
            constants += weights
        return commands, constants

    def peak_macs(self, design):
        return LANES

    def manual(self, design):
        return Manual(COMMANDS, text="Each row of weights is padded with zeros to 8 bytes.")
