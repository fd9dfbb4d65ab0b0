"""Readers of the user's files. Each raises `InputError` with every problem that it finds."""

from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any

from cotune.errors import InputError
from cotune.graph.settings import Settings, parse_input_shapes
from cotune.network import Network
from cotune.options import File, ReadOptions
from cotune.problems import Problems, files_read, not_one_of
from cotune.readers.boards import board_names, parse_budget, read_board
from cotune.readers.costs import Cost, read_costs
from cotune_sw.operators import COMPUTING_TYPES, DType

__all__ = [
    "Cost",
    "board_names",
    "parse_budget",
    "read_board",
    "read_costs",
    "read_model",
    "read_network",
]

# A format is a module with `read(path: Path, settings: Settings) -> Network`, imported on use.
FORMATS = {
    ".yaml": "cotune.readers.yaml.model",
    ".yml": "cotune.readers.yaml.model",
    ".tflite": "cotune.readers.tflite.model",
    ".onnx": "cotune.readers.onnx.model",
    ".cfg": "cotune.readers.darknet.model",
    ".weights": "cotune.readers.darknet.model",
}


def read_network(path: File, *options: Any, **named: Any) -> Network:
    """`read_model`, given the fields of its record."""
    return read_model(ReadOptions(path, *options, **named))


def read_model(read: ReadOptions) -> Network:
    """Reads a model in the format that its suffix names."""
    path, dtype = Path(read.path), read.dtype
    if dtype is not None and dtype not in COMPUTING_TYPES:
        raise InputError(not_one_of("number type", dtype, COMPUTING_TYPES))
    if read.calibrate is not None and dtype != DType.INT8:
        raise InputError("--calibrate needs --dtype int8")
    shapes = parse_input_shapes(read.input_shape)
    settings = Settings(DType(dtype) if dtype else None, shapes, read.calibrate)
    if path.is_dir():
        Problems(path).fail("this is a folder, not a file")
    module = FORMATS.get(path.suffix.lower())
    if module is None:
        Problems(path).fail(not_one_of("model suffix", path.suffix, FORMATS))
    with files_read() as files:
        network = import_module(module).read(path, settings)
    return replace(network, files=tuple(dict.fromkeys(files)))
