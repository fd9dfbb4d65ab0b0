import shutil
import subprocess

import numpy as np
import pytest

from cotune.network.reference import run_reference, sample_inputs
from cotune.readers import read_network
from cotune_sw.firmware import portable

NETWORK = """
name: two
layers:
  - {name: a, type: conv, filters: 5, kernel: 3, input: {height: 7, width: 6, channels: 3}}
  - {name: b, type: dense, units: 4}
  - {name: c, type: depthwise, kernel: 3, input: {height: 5, width: 4, channels: 2}, count: 3}
  - {name: d, type: layernorm, input: {height: 2, width: 5, channels: 9}}
  - {name: e, type: matmul, from: [d, d], transpose: true}
"""


@pytest.mark.skipif(not shutil.which("qemu-arm"), reason="needs qemu-arm, from Debian's qemu-user")
@pytest.mark.parametrize("dtype", ["int8", "float32"])
def test_the_arm_program_prints_a_time_and_the_reference_outputs(tmp_path, dtype):
    (tmp_path / "network.yaml").write_text(NETWORK)
    network = read_network(tmp_path / "network.yaml", dtype)
    program = tmp_path / "program"
    files = portable.portable_files(network.layers, network.inputs, network.outputs)
    program.write_bytes(portable.compile_for_arm(files))
    program.chmod(0o700)
    inputs = sample_inputs(network.inputs)
    printed = subprocess.check_output(
        ["qemu-arm", "-cpu", "cortex-a9", program],
        input=b"".join(array.tobytes() for array in inputs.values()),
    )
    tensors = run_reference(network, inputs)
    expected = np.concatenate([tensors[tensor.name].ravel() for tensor in network.outputs])
    assert portable.TIME.unpack_from(printed)[0] > 0
    np.testing.assert_allclose(np.frombuffer(printed[8:], dtype), expected, rtol=0, atol=1e-4)
