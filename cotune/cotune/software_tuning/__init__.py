"""Tuning of software kernels by measurement on the RTL."""

from cotune.software_tuning.tuner import TunedLayer, Tuner

__all__ = ["TunedLayer", "Tuner"]
