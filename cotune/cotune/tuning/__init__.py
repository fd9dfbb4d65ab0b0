"""Tuning of software kernels by measurement on the RTL."""

from cotune.tuning.tuner import TunedLayer, choose_schedules, tune_layers

__all__ = ["TunedLayer", "choose_schedules", "tune_layers"]
