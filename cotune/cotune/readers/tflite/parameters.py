"""Which of a TensorFlow Lite model's constants are learned, and the model with new values."""

import struct
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import flatbuffers
import numpy as np
import tflite

from cotune.graph import limits
from cotune.problems import read_model_file
from cotune.readers.learning import Use, learned_constants
from cotune.readers.tflite.file import FileOperator, FileTensor

# By operator, the inputs that are weights.
_WEIGHTS = {
    **dict.fromkeys(("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED"), (1, 2)),
    "BATCH_MATMUL": (0, 1),
    "PRELU": (1,),
}
_AFFINE = ("ADD", "MUL")
_ALIGNMENT_BYTES = 16
_BUFFERS_SLOT, _MODEL_SLOTS = 4, 8  # of the table `Model`, whose first is its version
_BUFFER_OF_A_TENSOR = 8  # where a `Tensor`'s table of fields has that one


def learned_tensors(operators: Sequence[FileOperator]) -> dict[FileTensor, list[FileOperator]]:
    """The constants that training changes, with their readers."""
    uses = (
        Use(it, it.inputs, it.outputs, _WEIGHTS.get(it.kind, ()), it.kind in _AFFINE)
        for it in operators
    )
    return learned_constants(uses, _floats)


def _floats(tensor: FileTensor) -> np.ndarray | None:
    is_stored = tensor.data.size and tensor.type == "float32"
    return tensor.data.view(np.float32) if is_stored else None


def saved(
    path: Path,
    subgraph: int,
    numbers: Mapping[str, int],
    parameters: Mapping[str, np.ndarray],
    out: Path,
) -> dict[Path, bytes]:
    """`numbers` are the parameters' tensors in the subgraph."""
    content = bytearray(read_model_file(path, limits.MODEL_FILE_BYTES))
    model = tflite.Model.GetRootAs(content)
    graphs = map(model.Subgraphs, range(model.SubgraphsLength()))
    users = [it.Tensors(n).Buffer() for it in graphs for n in range(it.TensorsLength())]
    added: list[bytes] = []
    for name, values in parameters.items():
        tensor, data = model.Subgraphs(subgraph).Tensors(numbers[name]), values.tobytes()
        if users.count(tensor.Buffer()) == 1:
            _data(content, model.Buffers(tensor.Buffer()))[:] = np.frombuffer(data, np.uint8)
        else:  # the converter stores equal tensors once
            users.remove(tensor.Buffer())
            place = tensor._tab.Pos + tensor._tab.Offset(_BUFFER_OF_A_TENSOR)
            struct.pack_into("<I", content, place, model.BuffersLength() + len(added))
            added.append(data)
    return {out: _with_buffers(content, added) if added else bytes(content)}


def _data(content: bytearray, buffer: Any) -> np.ndarray:
    if buffer.Offset() > 1:
        return np.frombuffer(content, np.uint8, buffer.Size(), buffer.Offset())
    return np.asarray(buffer.DataAsNumpy())


def _with_buffers(content: bytearray, added: list[bytes]) -> bytes:
    """A new root in front of the old file, which keeps every other table whatever its fields."""
    model, builder = tflite.Model.GetRootAs(content), flatbuffers.Builder(len(content))

    def stored(data: bytes) -> int:
        builder.Prep(_ALIGNMENT_BYTES, len(data))
        return int(builder.CreateByteVector(data))

    def new_buffer(data: bytes) -> int:
        vector = stored(data)
        tflite.BufferStart(builder)
        tflite.BufferAddData(builder, vector)
        return int(tflite.BufferEnd(builder))

    start = stored(bytes(content)) - 4  # a builder counts from the end, and here past a length
    buffers = [
        new_buffer(_data(content, it).tobytes()) if it.Offset() > 1 else start - it._tab.Pos
        for it in map(model.Buffers, range(model.BuffersLength()))
    ]
    buffers += map(new_buffer, added)
    tflite.ModelStartBuffersVector(builder, len(buffers))
    for buffer in reversed(buffers):
        builder.PrependUOffsetTRelative(buffer)
    vector, table = builder.EndVector(), model._tab
    builder.StartObject(_MODEL_SLOTS)
    builder.PrependUint32Slot(0, model.Version(), 0)
    for slot in range(1, _MODEL_SLOTS):
        if place := table.Offset(4 + 2 * slot):
            target = vector if slot == _BUFFERS_SLOT else start - table.Indirect(table.Pos + place)
            builder.PrependUOffsetTRelativeSlot(slot, target, 0)
    builder.Finish(builder.EndObject(), file_identifier=b"TFL3")
    return bytes(builder.Output())
