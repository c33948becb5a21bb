import bz2
import hashlib
import struct

import numpy as np
import pytest

from ouda_core import UserError
from ouda_plugins.datasets.arrays import Arrays
from ouda_plugins.datasets.demo import Demo
from ouda_plugins.datasets.published.imageclef import ImageClef
from ouda_plugins.datasets.published.mnist import Mnist
from ouda_plugins.datasets.published.office31 import Office31
from ouda_plugins.datasets.published.office_home import OfficeHome
from ouda_plugins.datasets.published.svhn import Svhn
from ouda_plugins.datasets.published.usps import Usps
from ouda_plugins.datasets.published.visda import Visda


@pytest.mark.parametrize(
    ("dataset", "part", "folder"),
    [
        (Office31, "amazon", "office31/amazon/images"),
        (Office31, "dslr", "office31/domain_adaptation_images/dslr/images"),
        (OfficeHome, "real-world", "office-home/OfficeHomeDataset_10072016/Real World"),
        (OfficeHome, "real-world", "office-home/Real_World"),
        (ImageClef, "p", "imageclef/P"),
        (Visda, "validation", "visda/validation"),
    ],
)
def test_layouts(tree, monkeypatch, class_names, dataset, part, folder):
    root = tree(f"{folder}/bus/1.jpg", f"{folder}/train/1.jpg", f"{dataset.name}/other/car/1.jpg")
    assert class_names(dataset(part=part, root=root / dataset.name).read()) == ["bus", "train"]
    monkeypatch.setenv("OUDA_DATA", str(root))
    assert dataset(part=part).read().names == ["bus/1.jpg", "train/1.jpg"]


def test_visdas_class_train_is_not_its_part_train(tree):
    with pytest.raises(UserError, match=r"ai\.bu\.edu"):
        Visda(part="train", root=tree("validation/train/1.jpg")).read()


@pytest.mark.parametrize("folder", ["list", "."])
def test_imageclef_takes_its_labels_from_the_lists(tree, class_names, folder):
    root = tree("i/a.JPEG", "i/b.JPEG")
    (root / folder).mkdir(exist_ok=True)
    (root / folder / "iList.txt").write_text("i/a.JPEG 10\ni/b.JPEG 0\n")
    assert class_names(ImageClef(part="i", root=root).read()) == ["motorbike", "aeroplane"]


@pytest.mark.parametrize(
    ("dataset", "part"),
    [
        (Office31, "dslr"),
        (OfficeHome, "art"),
        (ImageClef, "c"),
        (Visda, "train"),
        (Mnist, "test"),
        (Usps, "test"),
        (Svhn, "test"),
    ],
)
def test_a_missing_set_says_where_to_get_it(tmp_path, monkeypatch, dataset, part):
    monkeypatch.delenv("OUDA_DATA", raising=False)
    for root in (None, tmp_path / "nothing"):
        with pytest.raises(UserError, match=r"(https://|download: true).*root: FOLDER"):
            dataset(part=part, root=root).read()
    assert not list(tmp_path.iterdir())


def test_mnist(tmp_path, class_names):
    raw = tmp_path / "MNIST/raw"
    raw.mkdir(parents=True)
    for prefix, digits in (("train", [7, 0]), ("t10k", [3, 9])):
        (raw / f"{prefix}-labels-idx1-ubyte").write_bytes(struct.pack(">2I", 2049, 2) + bytes(digits))
        (raw / f"{prefix}-images-idx3-ubyte").write_bytes(
            struct.pack(">4I", 2051, 2, 28, 28) + b"\x09" * 1568
        )
    samples = Mnist(part="test", root=tmp_path).read()
    assert class_names(samples) == ["3", "9"]
    assert np.array_equal(samples.inputs, np.full((2, 28, 28), 9))


def test_usps_counts_its_labels_from_one(tmp_path, class_names):
    lines = [
        f"{label} " + " ".join(f"{n + 1}:{ink}" for n in range(256)) for label, ink in ((1, -1), (10, 1))
    ]
    (tmp_path / "usps.bz2").write_bytes(bz2.compress("\n".join(lines).encode()))
    samples = Usps(part="train", root=tmp_path).read()
    assert (class_names(samples), samples.inputs[:, 0, 0].tolist()) == (["0", "9"], [0, 255])


def test_svhn_calls_zero_ten(tmp_path, monkeypatch, class_names):
    from scipy.io import savemat
    from torchvision.datasets import SVHN

    path = tmp_path / "test_32x32.mat"
    images = np.random.default_rng(0).integers(0, 256, (32, 32, 3, 2), np.uint8)
    savemat(path, {"X": images, "y": [[10], [4]]})
    monkeypatch.setitem(SVHN.split_list, "test", ["", path.name, hashlib.md5(path.read_bytes()).hexdigest()])
    samples = Svhn(part="test", root=tmp_path).read()
    assert class_names(samples) == ["0", "4"]
    assert np.array_equal(samples.inputs[1, 2], images[:, :, 2, 1])


def test_download_is_passed_on_and_its_failure_is_a_message(tmp_path, monkeypatch):
    def offline(*arguments, **keywords):
        raise OSError("no network")

    monkeypatch.setattr("torchvision.datasets.usps.download_url", offline)
    with pytest.raises(UserError, match=r"Cannot download.*no network"):
        Usps(part="test", root=tmp_path, download=True).read()


def test_the_demos_printed_digits_fill_the_frame_and_differ():
    samples = Demo(part="fonts").read()
    images = samples.inputs
    assert (images.shape, images.dtype, np.bincount(samples.labels).tolist()) == (
        (840, 16, 16),
        np.uint8,
        [84] * 10,
    )
    assert images[:, 0].any(axis=1).all()
    assert images[:, -1].any(axis=1).all()
    # A font without digits would draw one box ten times.
    assert all(len(np.unique(digits, axis=0)) == 10 for digits in images.reshape(84, 10, -1))
    assert np.array_equal(images, Demo(part="fonts").read().inputs)


def test_the_demos_handwritten_digits(class_names):
    samples = Demo(part="handwritten").read()
    assert (samples.inputs.shape, samples.inputs.dtype, samples.inputs.max()) == ((1797, 8, 8), np.uint8, 255)
    assert class_names(samples)[:10] == list("0123456789")


def test_office31_agrees_with_its_features(real_data, class_names):
    photos = Office31(part="webcam", root=real_data / "office31").read()
    features = Arrays(path=real_data / "office31-resnet50/webcam.npz").read()
    assert (len(photos), len(photos.classes)) == (795, 31)
    assert (photos.names, class_names(photos)) == (features.names, class_names(features))


@pytest.mark.parametrize("folder", ["c", "c/056.dog"])
def test_imageclefs_caltech_list_names_folders_that_the_archive_lacks(tree, class_names, folder):
    root = tree(f"{folder}/056_0001.jpg")
    (root / "list").mkdir()
    (root / "list/cList.txt").write_text("c/056.dog/056_0001.jpg 7\n")
    samples = ImageClef(part="c", root=root).read()
    assert (samples.inputs, class_names(samples)) == ([root / folder / "056_0001.jpg"], ["dog"])
