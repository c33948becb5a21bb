"""Pictures of more than eight bits are read on one scale, the source's."""

import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

from ouda_core import Adapter, Preprocessing, UserError, read_image
from ouda_core.config.plan import plan_run
from ouda_core.config.reading import open_config

CNN = {"name": "cnn", "size": 8, "widths": [4, 4, 4], "iterations": 40, "bottleneck": 8, "batch_size": 8}
LABELS = np.arange(16) % 2


def bars(black, white, dtype):
    """Lying and standing ones."""
    levels = np.random.default_rng(0).uniform(0, 0.2, (16, 8, 8))
    levels[::2, 3:5], levels[1::2, :, 3:5], levels[:, 0, 0] = 1, 1, 0
    return (black + (white - black) * levels).astype(dtype)


def folder_of(name, pictures):
    files = [Path(name, "ab"[label], f"{row}.tif") for row, label in enumerate(LABELS)]
    for file, picture in zip(files, pictures, strict=True):
        file.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(picture).save(file)
    return files


def fitted(source, *overrides):
    return Adapter.fit({"source": source, "backbone": CNN, "method": "source-only"}, *overrides)


@pytest.mark.parametrize(
    ("black", "white", "dtype"),
    [(7900, 7960, "u2"), (0, 4095, "u2"), (-5, 30, "f4"), (0.001, 0.002, "f4"), (0, 300, "i4")],
)
def test_a_narrow_band_keeps_its_content_by_every_way_in(cli, rows, black, white, dtype):
    files = folder_of("source", pictures := bars(black, white, dtype))
    fitted("source").save("m.ouda")
    adapter = Adapter.load("m.ouda")
    expected = adapter.predict(files)
    assert expected.argmax(1).tolist() == LABELS.tolist()
    for batch in (pictures, pictures.tolist(), [Image.fromarray(each) for each in pictures]):
        torch.testing.assert_close(adapter.predict(batch), expected)
    np.save("all.npy", pictures)
    cli("predict", "m.ouda", "all.npy", "--out", "a.csv")
    confidence = [float(row["confidence"]) for row in rows("a.csv")]
    assert confidence == pytest.approx(expected.amax(1).tolist(), abs=1e-3)


@pytest.mark.parametrize(
    ("source", "target", "levels"),
    [
        ((-1, 1, "f4"), (0, 1.2, "f4"), (0.5, 1)),
        ((0, 1, "f4"), (0.5, 1.6, "f4"), (0.5, 1)),
        ((0, 65535, "u2"), (0, 257, "u2"), (0, 1 / 255)),
        ((0, 255, "i8"), (0, 51, "i8"), (0, 0.2)),
        ((0, 1, "f4"), (-1, 1, "f4"), (0, 1)),
        ((0, 255, "f4"), (0, 1, "f4"), (0, 1)),
        ((-1, 1, "f4"), (0, 255, "u1"), (0, 1)),
    ],
)
def test_an_array_takes_the_sources_scale_unless_it_plainly_has_another(cli, source, target, levels):
    for name, made in (("s.npz", source), ("t.npz", target)):
        np.savez(name, x=bars(*made), y=LABELS)
    read = plan_run(open_config({"source": "s.npz", "target": "t.npz"}, ())).targets[0].samples.inputs
    white = 255 if read.dtype == np.uint8 else 1
    assert (read.min() / white, read.max() / white) == pytest.approx(levels, abs=1e-6)


def test_one_pixel_does_not_change_how_a_file_is_read(cli):
    (picture,) = bars(0, 1, "f4")[:1]
    Image.fromarray(picture).save("a.tif")
    picture[3, 3] = 1.02
    Image.fromarray(picture).save("b.tif")
    assert np.array_equal(read_image("a.tif"), read_image("b.tif"))
    Image.fromarray(255 * picture).save("c.tif")
    with pytest.raises(UserError, match=r"c\.tif: its values run from 0 to 260.*pixel_range"):
        read_image("c.tif")
    assert np.array_equal(read_image("c.tif", (0, 255)), read_image("a.tif"))


def test_a_scale_that_the_model_cannot_know_is_asked_for(cli):
    folder_of("bytes", bars(0, 255, "u1"))
    thermal = folder_of("thermal", bars(7905, 8160, "u2"))
    with pytest.raises(UserError, match=r"target: .* from 79\d\d.* to 8160.*pixel_range"):
        plan_run(open_config({"source": "bytes", "target": "thermal"}, ()))
    with pytest.raises(UserError, match="Give it once, to the source"):
        plan_run(open_config({"source": "bytes", "target": {"path": "thermal", "pixel_range": [1, 9]}}, ()))
    with pytest.raises(UserError, match="pixel_range"):
        fitted(([Image.open(file).copy() for file in thermal], LABELS))
    adapter = fitted({"path": "bytes", "pixel_range": [7905, 8160]})
    torch.testing.assert_close(adapter.predict(thermal), adapter.predict(bars(0, 255, "u1")))
    with pytest.raises(UserError, match="7905 is black and 8160 is white"):
        adapter.predict(folder_of("other", bars(20000, 20100, "u2")))


def test_a_network_of_ones_own_is_told_its_scale(cli):
    network = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(64, 2))
    preprocessing = Preprocessing(size=(8, 8), channels=1, pixel_range=(7900, 7960))
    pictures = bars(7900, 7960, "u2")
    torch.testing.assert_close(
        Adapter.wrap(network, preprocessing=preprocessing).predict(folder_of("thermal", pictures)),
        network((torch.tensor(pictures.astype("f4")) - 7900) / 60).softmax(1),
    )


def test_16_bit_colour_in_a_narrow_band_is_refused(cli):
    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    for file, picture in zip(folder_of("all", bars(0, 1, "u1")), bars(0, 1023, ">u2"), strict=True):
        lines = b"".join(b"\0" + line.repeat(3).tobytes() for line in picture)
        header = chunk(b"IHDR", struct.pack(">IIBBBBB", 8, 8, 16, 2, 0, 0, 0))
        file.write_bytes(
            b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", zlib.compress(lines)) + chunk(b"IEND", b"")
        )
    with pytest.raises(UserError, match="16-bit colour"):
        fitted("all")


def test_lists_of_whole_numbers_are_bytes():
    pictures = bars(0, 255, "u1")
    adapter = fitted((pictures.tolist(), LABELS))
    for batch in (pictures, pictures // 255):
        assert torch.equal(adapter.predict(batch.tolist()), fitted((pictures, LABELS)).predict(batch))
    with pytest.raises(UserError, match="must be raw"):
        adapter.predict((2 * pictures.astype(int)).tolist())
