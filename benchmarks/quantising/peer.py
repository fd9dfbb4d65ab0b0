"""onnxruntime's static quantiser on one thread, as a process that can be timed.

python -m benchmarks.quantising.peer MODEL SAMPLES.npy METHOD OUT
"""

import sys
from unittest import mock

import numpy as np
import onnxruntime
from onnxruntime import quantization

METHODS = ("MinMax", "Percentile", "Entropy")
_Options = onnxruntime.SessionOptions


def one_thread() -> onnxruntime.SessionOptions:
    options = _Options()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    # Without this, some x86 processors saturate the sums of uint8 × int8 products.
    options.add_session_config_entry("session.x64quantprecision", "1")
    return options


def main(model: str, samples: str, method: str, out: str) -> None:
    """With cotune's format: asymmetric int8 values, and a symmetric scale for each filter."""
    name = onnxruntime.InferenceSession(model, one_thread()).get_inputs()[0].name
    feeds = ({name: sample[None]} for sample in np.load(samples))

    class Reader(quantization.CalibrationDataReader):
        def get_next(self) -> dict[str, np.ndarray] | None:
            return next(feeds, None)

    with mock.patch("onnxruntime.SessionOptions", one_thread):
        chosen = quantization.CalibrationMethod[method]
        quantization.quantize_static(
            model, out, Reader(), per_channel=True, calibrate_method=chosen
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
