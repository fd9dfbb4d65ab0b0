"""Families that wrap maximum.v: one sound, and the others each with one fault."""

from pathlib import Path

import numpy as np

from cotune.plugin import CommandList, Family, Operand, Resources, Unsupported, VerilogDesign

STRIDES, POOL, ENDS_STEP = 0, 1, 2
SOURCE = Path(__file__).with_suffix(".v").read_text()


class Maximum(Family):
    name, fault = "maximum", 0

    def designs(self, steps, dtype, fpga_family, parameters=""):
        return [VerilogDesign(f"{self.name}:2x2", "maximum", SOURCE, (("FLOOR", 128),))]

    def commands(self, design, step, schedule):
        layer = step.head.operator
        if layer.type != "maxpool" or len(step.layers) > 1 or layer.window.kernel != (2, 2):
            raise Unsupported("it runs 2x2 max pools")
        _, width, channels = layer.input_shape
        commands, places = CommandList(), list(np.ndindex(*layer.output_shape))
        commands.issue(STRIDES, channels, width * channels)
        for index, (y, x, channel) in enumerate(places):
            funct = POOL | self.fault | ENDS_STEP * (index == len(places) - 1)
            source = Operand(2 * (y * width + x) * channels + channel, "input0")
            commands.issue(funct, source, Operand(index, "output"))
        return commands, b""

    def resources(self, design, fpga_family):
        return Resources(lut=400, ff=200)


class Unsigned(Maximum):
    name, fault = "unsigned", 4


class Impatient(Maximum):
    name, fault = "impatient", 8


class Forgetful(Maximum):
    name, fault = "forgetful", 16
