import numpy as np
import pytest
from scipy import sparse
from scipy.io import savemat

from ouda_core import UserError
from ouda_core.inputs.matching import checked
from ouda_plugins.datasets.arrays import Arrays

X = np.arange(6.0).reshape(3, 2)


@pytest.fixture
def read(tmp_path):
    def save_and_read(options=None, **arrays):
        np.savez(tmp_path / "a.npz", **arrays)
        return checked(Arrays(path=tmp_path / "a.npz", **options or {}).read(), "a.npz")

    return save_and_read


@pytest.mark.parametrize(
    ("y", "classes", "expected"),
    [
        ([2, 0, 1], None, "2 0 1"),
        ([3, 1, 2], None, "3 1 2"),
        ([10, 2, 7], None, "10 2 7"),
        ([[2.0], [0.0], [1.0]], None, "2 0 1"),
        ([[2, 0, 1]], None, "2 0 1"),
        ([[0, 0, 1], [1, 0, 0], [0, 1, 0]], None, "2 0 1"),
        (["pen", "größe", "pen"], None, "pen größe pen"),
        ([b"pen", b"mug", b"pen"], None, "pen mug pen"),
        ([2, 0, 1], ["pen", "mug", "bike"], "bike pen mug"),
        ([3, 1, 2], ["pen", "mug", "bike"], "bike pen mug"),
        ([30, 5, 7], ["pen", "mug", "bike"], "bike pen mug"),
        ([2, 0, 0], ["pen", "mug", "bike"], "bike pen pen"),
    ],
)
def test_labels(read, class_names, y, classes, expected):
    samples = read(x=X, y=y, **{"classes": classes} if classes else {})
    assert class_names(samples) == expected.split()
    assert np.array_equal(samples.inputs, X)


def test_a_doubtful_start_of_the_labels_comes_from_the_source_or_the_user(read, class_names):
    classes = ["a", "b", "c"]
    with pytest.raises(UserError, match=r"1 may be `a` or `b`.*first_label"):
        read(x=X, y=[1, 2, 2], classes=classes)
    for y, expected in (([0, 1, 2], ["b", "c", "c"]), ([1, 2, 3], ["a", "b", "b"])):
        adopted = Arrays(path="b.npz").adopt(read(x=X, y=y, classes=classes).remembered)
        assert class_names(read(adopted, x=X, y=[1, 2, 2], classes=classes)) == expected


def test_files_name_the_samples_and_stray_labels_are_pointed_out(read):
    samples = read(X=X, files=["a", "b", "c"], labels=[0, 1, 2])
    assert (samples.names, samples.labels) == (["a", "b", "c"], None)
    assert "`labels`" in samples.notes[0]


@pytest.mark.parametrize("array", [X, np.full((2, 5, 5), 9, np.uint8), np.full((2, 5, 5, 3), 0.5)])
def test_a_bare_npy_stays_on_disk(tmp_path, array):
    np.save(tmp_path / "a.npy", array)
    samples = checked(Arrays(path=tmp_path / "a.npy").read(), "a.npy")
    assert isinstance(samples.inputs, np.memmap)
    assert (samples.inputs.sum(), samples.labels) == (array.sum(), None)


@pytest.mark.parametrize(
    ("values", "dtype", "pixel_range", "said"),
    [
        ([0, 51, 255], np.uint8, None, False),
        ([0, 0.2, 1], np.float32, None, False),
        ([0, 51, 255], np.float64, None, True),
        ([0, 51, 255], np.int64, None, True),
        ([-1, -0.6, 1], np.float32, None, True),
        ([-0.05, 0.2, 1.05], np.float32, None, True),
        ([0, 13107, 65535], np.uint16, None, True),
        ([0, 3, 15], np.uint8, (0, 15), True),
    ],
)
def test_pixels_come_to_one_scale(read, values, dtype, pixel_range, said):
    samples = read({"pixel_range": pixel_range}, x=np.array([[values]], dtype))
    white = 255 if samples.inputs.dtype == np.uint8 else 1
    assert samples.inputs.ravel() / white == pytest.approx([0, 0.2, 1], abs=1e-6)
    assert any("as black" in note for note in samples.notes) == said


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"x": X * [1, np.nan]}, "row 0 .* NaN"),
        ({"x": np.full((2, 5, 5), np.nan)}, "row 0 .* NaN"),
        ({"x": np.array([[[-0.42, 2.82]]])}, r"-0\.42 to 2\.82.*pixel_range"),
        ({"x": np.array([[[0.0, 16.0]]])}, "pixel_range"),
        ({"x": X, "y": [0, 1]}, r"`y` has the shape \(2,\), but there are 3 samples"),
        ({"x": X, "y": [0, 1, np.inf]}, "inf in row 2"),
        ({"x": X, "y": [0, 1, 0.5]}, "whole numbers"),
        ({"x": X, "y": [0, 1, 9], "classes": ["a", "b"]}, "`classes` has 2 names"),
        ({"x": X, "y": [0, 1, 1], "classes": ["a", "a"]}, "more than once"),
        ({"x": X, "y": np.array(["a", "b", "c"], object)}, "pickled"),
        ({"x": X[:0], "y": []}, "no samples"),
        ({"x": 3}, "one row for each sample"),
        ({"features": X}, "no array `x`; it has `features`"),
    ],
)
def test_messages(read, arrays, message):
    with pytest.raises(UserError, match=message):
        read(**arrays)


@pytest.mark.parametrize(("name", "save"), [("a.npy", np.save), ("a.npz", np.savez_compressed)])
@pytest.mark.parametrize("kept", [0, 3, 20, -9])
def test_a_truncated_file_is_named(tmp_path, name, save, kept):
    path = tmp_path / name
    save(path, X)
    path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(UserError, match=name):
        Arrays(path=path).read()


def test_a_pickled_npy_is_refused(tmp_path):
    np.save(tmp_path / "a.npy", np.array([{}]))
    with pytest.raises(UserError, match="pickled"):
        Arrays(path=tmp_path / "a.npy").read()


def test_the_limit_counts_unpacked_bytes(tmp_path, monkeypatch):
    monkeypatch.setattr("ouda_plugins.datasets.reading.array_files.MAX_UNPACKED_BYTES", 10_000)
    np.savez_compressed(tmp_path / "a.npz", x=np.zeros((100, 100)))
    with pytest.raises(UserError, match="over the limit of 10,000"):
        Arrays(path=tmp_path / "a.npz").read()


def test_arrays_of_other_names(read, class_names):
    samples = read({"x": "features", "y": "digit"}, features=X, digit=[4, 5, 4])
    assert (samples.inputs.tolist(), class_names(samples)) == (X.tolist(), ["4", "5", "4"])


@pytest.mark.parametrize(
    ("arrays", "expected"),
    [
        ({"fts": X, "labels": [[2], [1], [2]]}, "2 1 2"),
        ({"fea": X.T, "gnd": [[2.0, 1.0, 2.0]]}, "2 1 2"),
        ({"X": sparse.csc_array(X), "Y": [2, 1, 2]}, "2 1 2"),
        ({"resnet50_features": X[:, None, None], "labels": [2, 1, 2]}, "2 1 2"),
        ({"data": X, "label": np.array(["pen", "bike", "pen"], object)}, "pen bike pen"),
        ({"data": X, "label": ["pen", "bike", "pen"]}, "pen bike pen"),
        ({"x": X, "y": [2, 1, 2], "classes": np.array(["bike", "pen"], object)}, "pen bike pen"),
    ],
)
def test_matlab_features(tmp_path, class_names, arrays, expected):
    savemat(tmp_path / "a.mat", arrays, do_compression=True)
    samples = Arrays(path=tmp_path / "a.mat").read()
    assert (samples.inputs.tolist(), class_names(samples)) == (X.tolist(), expected.split())


def test_matlab_pictures_are_counted_by_the_last_axis(tmp_path):
    pictures = np.random.default_rng(0).integers(0, 256, (8, 8, 3, 2), np.uint8)
    savemat(tmp_path / "a.mat", {"X": pictures, "y": [[1], [2]]})
    assert np.array_equal(Arrays(path=tmp_path / "a.mat").read().inputs[1], pictures[..., 1])


def test_matlab_messages(tmp_path):
    path = tmp_path / "a.mat"
    savemat(path, {"train": X, "test": X})
    whole = path.read_bytes()
    for content, message in (
        (whole, "it has `test`, `train`.*x: SAMPLES"),
        (whole[:150], "as a MATLAB file"),
        (b"", "as a MATLAB file"),
        (b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM", r"format 7\.3.*-v7"),
    ):
        path.write_bytes(content)
        with pytest.raises(UserError, match=message):
            Arrays(path=path).read()


@pytest.mark.parametrize(
    ("shape", "dtype", "said"),
    [
        ((2, 6, 26), float, True),
        ((2, 128, 3), np.uint8, True),
        ((2, 16, 16), float, True),
        ((2, 1, 22, 500), float, True),
        ((2, 3, 1, 128), float, True),
        ((2, 16, 16), np.uint8, False),
        ((2, 24, 32, 3), float, False),
    ],
)
def test_what_may_be_signals_is_not_taken_for_pictures_without_a_word(read, shape, dtype, said):
    notes = read(x=np.zeros(shape, dtype)).notes
    assert any("for pictures" in note and "`flatten: true`" in note for note in notes) == said


def test_flattened_signals_keep_their_values(read):
    signals = np.arange(-12.0, 12).reshape(2, 3, 4)
    assert read({"flatten": True}, x=signals).inputs.tolist() == [list(range(-12, 0)), list(range(12))]
