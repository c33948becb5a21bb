import struct
import zlib

import numpy as np
import pytest
from PIL import Image, ImageOps, TiffImagePlugin

from ouda_core import UserError, read_image
from ouda_core.inputs.images import picture_of


@pytest.mark.parametrize("suffix", ["JPG", "jpeg", "png", "bmp", "webp", "tif", "gif", "ppm"])
def test_formats(tmp_path, suffix):
    Image.new("RGB", (6, 4), (200, 100, 50)).save(tmp_path / f"a.{suffix}")
    pixels = read_image(tmp_path / f"a.{suffix}")
    assert (pixels.shape, pixels.dtype, pixels.flags.writeable) == ((4, 6, 3), np.uint8, True)
    assert pixels[0, 0].tolist() == pytest.approx([200, 100, 50], abs=3)


@pytest.mark.parametrize(
    ("mode", "colour", "suffix", "saving", "seen"),
    [
        ("L", 77, "png", {}, [77]),
        ("L", 77, "png", {"transparency": 77}, [255]),
        ("1", 1, "png", {}, [255]),
        ("LA", (0, 51), "png", {}, [204]),
        ("P", (10, 20, 30), "png", {}, [10, 20, 30]),
        ("P", (10, 20, 30), "png", {"transparency": 0}, [255, 255, 255]),
        ("RGBA", (255, 0, 0, 51), "png", {}, [255, 204, 204]),
        ("CMYK", (255, 0, 0, 0), "jpg", {}, [0, 255, 255]),
        ("CMYK", (0, 0, 0, 255), "tif", {}, [0, 0, 0]),
        ("I;16", 100 * 257, "png", {}, [100]),
        ("I;16", 200, "tif", {}, [1]),
        ("I;16B", 100 * 257, "tif", {}, [100]),
        ("I", 100 * 257, "pgm", {}, [100]),
        ("F", 1.02, "tif", {}, [255]),
        ("F", 0.2, "tif", {}, [51]),
    ],
)
def test_modes_give_what_a_person_sees(tmp_path, mode, colour, suffix, saving, seen):
    Image.new(mode, (6, 4), colour).save(tmp_path / f"a.{suffix}", **saving)
    assert read_image(tmp_path / f"a.{suffix}")[0, 0].tolist() == seen


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp"])
def test_exif_rotation(tmp_path, suffix):
    stored = np.zeros((16, 32, 3), np.uint8)
    stored[:, :16] = 255
    exif = Image.Exif()
    exif[0x0112] = 6  # A quarter turn clockwise: the left half goes to the top.
    Image.fromarray(stored).save(tmp_path / f"a.{suffix}", exif=exif)
    pixels = read_image(tmp_path / f"a.{suffix}")
    assert pixels.shape == (32, 16, 3)
    assert pixels[:12].min() > 240
    assert pixels[20:].max() < 15


def test_an_open_image_is_left_as_it_is():
    image = Image.new("RGB", (6, 4))
    image.getexif()[0x0112] = 6
    assert picture_of(image).shape == picture_of(ImageOps.exif_transpose(image)).shape == (6, 4, 3)
    assert image.size == (6, 4)


@pytest.mark.parametrize("suffix", ["jpg", "png", "bmp", "webp", "gif", "tif"])
@pytest.mark.parametrize("kept", [0, 0.002, 0.6])
def test_a_truncated_or_empty_file_is_named(tmp_path, suffix, kept):
    path = tmp_path / f"cut.{suffix}"
    Image.fromarray(np.random.default_rng(0).integers(0, 256, (64, 64, 3), np.uint8)).save(path)
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(UserError, match=rf"cut\.{suffix}.*skip_unreadable"):
        read_image(path)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(UserError, match=r"gone\.jpg: there is no such file"):
        read_image(tmp_path / "gone.jpg")


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("side", [12_500, 60_000])
def test_too_many_pixels_are_refused_from_the_header(tree, side):
    path = tree("a.png") / "a.png"
    data = path.read_bytes()
    header = b"IHDR" + struct.pack(">II", side, side) + data[24:29]
    path.write_bytes(data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:])
    with pytest.raises(UserError, match="limit of 150,000,000 pixels"):
        read_image(path)


@pytest.mark.parametrize(("bands", "bits", "kind"), [(13, 16, 1), (3, 32, 3), (1, 64, 3)])
def test_a_sound_tiff_that_is_not_read_is_not_called_damaged(tmp_path, bands, bits, kind):
    tags = TiffImagePlugin.ImageFileDirectory_v2()
    for tag, value in {256: 2, 257: 2, 258: (bits,) * bands, 262: 1, 273: 0, 277: bands, 339: kind}.items():
        tags[tag] = value
    with (tmp_path / "a.tif").open("wb") as file:
        tags.save(file)
        file.write(bytes(4 * bands * bits // 8))
    with pytest.raises(UserError, match=rf"a\.tif: it is a TIFF with {bands} bands? of {bits} bits"):
        read_image(tmp_path / "a.tif")
