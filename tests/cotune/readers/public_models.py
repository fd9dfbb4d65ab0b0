"""What the public models are known to compute."""

import numpy as np

DIGESTS = {
    "output": lambda output: output.tolist(),
    "output[1]-output[0]": lambda output: output[1] - output[0],
    "xor32": lambda output: (
        np.bitwise_xor.reduce(output << 8 * (np.arange(output.size) % 4)) % 2**32
    ),
}
