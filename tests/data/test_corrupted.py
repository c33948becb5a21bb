import numpy as np
import pytest

from ouda_core import UserError
from ouda_plugins.datasets.corrupted import Corrupted
from ouda_plugins.datasets.published.cifar10_c import Cifar10C


@pytest.fixture
def grey(tmp_path):
    np.savez(tmp_path / "grey.npz", x=np.full((6, 28, 28), 128, np.uint8), y=np.arange(6) % 2)
    return tmp_path / "grey.npz"


def test_noise_has_its_severitys_deviation_and_the_labels_stay(grey):
    samples = Corrupted(path=grey, corruption="gaussian_noise", severity=1).read()
    assert samples.inputs.shape == (6, 32, 32, 3)
    assert samples.inputs.std() == pytest.approx(0.08 * 255, rel=0.03)
    assert samples.labels.tolist() == [0, 1] * 3


@pytest.mark.parametrize("corruption", ["shot_noise", "impulse_noise"])
def test_it_follows_its_own_seed_and_spares_the_callers(grey, corruption):
    before = repr(np.random.get_state())
    first, again, other = (
        Corrupted(path=grey, corruption=corruption, seed=each).read() for each in (0, 0, 1)
    )
    assert np.array_equal(first.inputs, again.inputs)
    assert not np.array_equal(first.inputs, other.inputs)
    assert repr(np.random.get_state()) == before


def test_files_keep_their_names_and_classes(tree, class_names):
    samples = Corrupted(path=tree("cat/1.png", "dog/2.png"), corruption="pixelate", size=40).read()
    assert (samples.inputs.shape, samples.names) == ((2, 40, 40, 3), ["cat/1.png", "dog/2.png"])
    assert class_names(samples) == ["cat", "dog"]


def test_vectors_are_refused(tmp_path):
    np.save(tmp_path / "rows.npy", np.zeros((4, 9)))
    with pytest.raises(UserError, match="Only grey and RGB images"):
        Corrupted(path=tmp_path / "rows.npy", corruption="fog").read()


def test_cifar10_c_gives_the_severitys_fifth_of_the_published_files(tmp_path, class_names):
    (folder := tmp_path / "CIFAR-10-C").mkdir()
    np.save(
        folder / "fog.npy",
        np.arange(10, dtype=np.uint8).reshape(10, 1, 1, 1) * np.ones((32, 32, 3), np.uint8),
    )
    np.save(folder / "labels.npy", np.array([3, 8] * 5, np.uint8))
    samples = Cifar10C(part="fog", severity=2, root=tmp_path).read()
    assert (samples.inputs[:, 0, 0, 0].tolist(), class_names(samples)) == ([2, 3], ["cat", "ship"])
    with pytest.raises(UserError, match=r"snow\.npy or labels\.npy"):
        Cifar10C(part="snow", root=tmp_path).read()
