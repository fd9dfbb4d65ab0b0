"""A build with `--io`, on a virtual board."""

import numpy as np
import pytest
from PIL import Image

import cotune
from cotune_host import Model
from tests.cotune.graph.test_ports import PIXELS, SAMPLES, run, saved
from tests.cotune.test_end_to_end import DESIGN


@pytest.mark.slow
def test_the_scales_reach_the_host(tmp_path):
    path, options = saved(tmp_path), {"dtype": "int8", "calibrate": 2 * SAMPLES - 0.5}
    expected = run(path, SAMPLES[0], **options).output.transpose(1, 2, 0)
    Image.fromarray(PIXELS[0]).save(image := tmp_path / "a.png")
    build = cotune.build(
        path, tmp_path / "b", design=DESIGN, bitstream=False, io="uint8", **options
    )
    assert build.core == "rv32im"
    with cotune.virtual_board(build.folder, "127.0.0.1:0") as board:
        with Model(build.folder, board.url) as model:
            (source,), (result,) = model.inputs, model.outputs
            found = model.run(source.quantize(PIXELS[0] / 255))
        assert np.array_equal(cotune.deploy(build.folder, board.url, image).output, found)
    assert np.array_equal(result.dequantize(found), expected)
    header = next(build.folder.rglob("cotune_infer.h")).read_text()
    assert f"INPUT0_SCALE {source.scale:.9e}f" in header and "const uint8_t *input0" in header
