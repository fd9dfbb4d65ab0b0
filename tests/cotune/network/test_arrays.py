"""Inputs as people have them: arrays, array files and images."""

import tracemalloc

import numpy as np
import pytest
from PIL import Image

from cotune import InputError
from cotune.network.arrays import read_batch
from cotune.network.images import parse_pixels
from cotune_sw.layers import Tensor
from cotune_sw.operators import DType

PIXELS = np.random.default_rng(0).integers(0, 256, (12, 6, 8, 3), np.uint8)
PLANAR = np.float32(PIXELS.transpose(0, 3, 1, 2)) / 255
IMAGE = Tensor("image", (3, 6, 8), DType.FLOAT32)


def read(given, tensor=IMAGE, mean=None, std=None):
    batch = read_batch(given, [tensor], parse_pixels(mean, std, given))
    return np.stack([it[tensor.name] for it in batch.inferences])


@pytest.fixture
def folder(tmp_path):
    for index, pixels in enumerate(PIXELS):
        Image.fromarray(pixels).save(tmp_path / f"shot {index}.{'PNG' if index % 2 else 'png'}")
    for litter in ("._shot 0.png", ".DS_Store", "Thumbs.db"):
        (tmp_path / litter).write_text("not an image")
    return tmp_path


@pytest.mark.parametrize(
    "save",
    [
        lambda file: np.save(file, PLANAR),
        lambda file: np.save(file, PLANAR.astype(">f8")),
        lambda file: np.save(file, np.asfortranarray(PLANAR)),
        lambda file: np.save(file, PLANAR[:, None]),
        lambda file: np.savez(file, PLANAR),
        lambda file: np.savez(file, image=PLANAR, other=PLANAR + 1),
        lambda file: np.savez_compressed(file, x=PLANAR, y=np.arange(12)),
    ],
)
def test_array_files(tmp_path, save):
    with (tmp_path / "x").open("wb") as file:
        save(file)
    assert np.array_equal(read(tmp_path / "x"), PLANAR) and read(tmp_path / "x").dtype == "f4"
    assert np.array_equal(read_batch(tmp_path / "x", [IMAGE]).inferences[-2]["image"], PLANAR[-2])


def test_two_arrays_that_both_suit_need_the_name():
    with pytest.raises(InputError, match="input 'image' is missing"):
        read({"train": PLANAR, "test": PLANAR})


@pytest.mark.parametrize("save", [np.save, np.savez_compressed])
def test_a_file_is_read_a_row_at_a_time(tmp_path, save):
    with (tmp_path / "x").open("wb") as file:
        save(file, np.ones((400, 10_000), "f"))
    tracemalloc.start()
    batch = read_batch(tmp_path / "x", [Tensor("x", (10_000,), DType.FLOAT32)])
    total = sum(it["x"].sum() for it in batch.inferences)
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert total == 4e6 and peak_bytes < 1e6


def test_a_folder_in_either_layout_and_in_any_type(folder):
    assert np.allclose(read(folder), PLANAR)
    assert np.allclose(read(folder / "shot 2.png"), PLANAR[2])
    assert np.array_equal(read(folder, Tensor("x", (6, 8, 3), DType.UINT8, 0.5, 3)), PIXELS)
    signed = Tensor("x", (6, 8, 3), DType.INT8, 2 / 255, -128)
    assert np.array_equal(read(folder, signed), PIXELS.astype(int) - 128)
    assert np.array_equal(read(folder, signed, std=0.5), PIXELS.astype(int) - 128)
    values, order = read_batch(folder, [IMAGE], parse_pixels(0.5, 0.25, folder)).notes
    assert "from -2 to 2" in values and "9 before 10" in order


@pytest.mark.parametrize(
    ("mean", "std"),
    [
        ("0.4,0.5,0.6", "0.2"),
        ("[0.4, 0.5, 0.6]", "0.2 0.2 0.2"),
        ((0.4, 0.5, 0.6), 0.2),
        ("102,127.5,153", "51"),
    ],
)
def test_the_mean_and_the_deviation(folder, mean, std):
    expected = (PLANAR - np.reshape([0.4, 0.5, 0.6], (3, 1, 1))) / 0.2
    assert np.allclose(read(folder, IMAGE, mean, std), expected, atol=1e-5)


def test_images_of_other_modes_sizes_and_orientations(tmp_path):
    grey, exif = PIXELS[0, ..., 0], Image.Exif()
    exif[0x0112] = 6  # to be turned clockwise
    Image.fromarray(grey).save(tmp_path / "0.png")
    Image.fromarray(grey.astype(np.uint16) * 257).save(tmp_path / "1.png")
    Image.fromarray(grey).convert("RGBA").save(tmp_path / "2.png")
    Image.fromarray(grey).convert("P").save(tmp_path / "3.png")
    Image.fromarray(np.pad(grey, ((0, 0), (5, 5)))).save(tmp_path / "4.png")
    Image.fromarray(np.rot90(grey)).save(tmp_path / "5.jpeg", exif=exif, quality=100)
    Image.fromarray(grey).convert("CMYK").save(tmp_path / "6.jpg", quality=100)
    for tensor in (IMAGE, Tensor("x", (1, 6, 8), DType.FLOAT32)):
        assert np.abs(read(tmp_path, tensor) * 255 - grey).max() < 2.5


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"mean": "a"}, "--mean 'a' should be one number, or three"),
        ({"mean": "0,5"}, "should be one number, or three"),
        ({"std": "0"}, "should be above 0"),
        ({"std": "1,1,1", "tensor": Tensor("x", (6, 8), DType.FLOAT32)}, "is grey"),
        ({"tensor": Tensor("x", (64,), DType.FLOAT32)}, "not plainly an image"),
    ],
)
def test_mistakes(folder, options, cause):
    with pytest.raises(InputError, match=cause):
        read(folder, **options)


def test_no_image_a_broken_one_and_options_without_any(tmp_path):
    with pytest.raises(InputError, match="holds no PNG or JPEG"):
        read(tmp_path)
    (tmp_path / "a.jpg").write_text("<html>")
    with pytest.raises(InputError, match=r"a\.jpg: cannot be read as an image"):
        read(tmp_path)
    with pytest.raises(InputError, match="none are given"):
        read(PLANAR, mean=0.5)
