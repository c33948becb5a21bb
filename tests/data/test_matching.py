import numpy as np
import pytest

from ouda_core import InputSpec, Samples, UserError
from ouda_core.inputs.arrays import settle
from ouda_core.inputs.matching import checked, describe


def one_of_each(*classes):
    rows = np.arange(len(classes))
    return Samples(inputs=rows[:, None], labels=rows, classes=classes)


@pytest.mark.parametrize("name", ["Back_Pack", "back pack", "backpack", "back-pack"])
def test_another_spelling_is_matched_and_said(fitted, name):
    target = fitted(one_of_each("mug", "back_pack"), one_of_each(name, "mug"))
    assert (target.labels.tolist(), target.classes) == ([1, 0], ("mug", "back_pack"))
    assert f"{name} → back_pack" in target.notes[0]


def test_numbers_match_by_value(fitted):
    assert fitted(one_of_each("-1", "1", "2"), one_of_each("02", "+1", "-1")).labels.tolist() == [2, 1, 0]


@pytest.mark.parametrize(
    ("source", "target", "message"),
    [
        (["back_pack", "backpack"], ["Back Pack"], "`Back Pack` match the source's `back_pack`, `backpack`"),
        (["a", "b"], ["a", "A"], "`a`, `A` match the source's `a`"),
        (["mug", "pen"], ["mug", "cat"], "lacks: `cat`.*`pen`.*unknown_classes: skip"),
        (["1", "2"], ["-1", "2"], "lacks: `-1`"),
        (["1_11", "x"], ["11_1", "x"], "lacks: `11_1`"),
        (["C", "x"], ["C++", "x"], r"lacks: `C\+\+`"),
    ],
)
def test_doubtful_classes_get_a_message(fitted, source, target, message):
    with pytest.raises(UserError, match=message):
        fitted(one_of_each(*source), one_of_each(*target))


@pytest.mark.parametrize(
    ("source", "target", "message"), [("012", "123", "count from 0"), ("abc", "012", "shares no class")]
)
def test_skipping_cannot_hide_another_numbering(fitted, source, target, message):
    with pytest.raises(UserError, match=message):
        fitted(one_of_each(*source), one_of_each(*target), skip_unknown=True)


def test_skipped_rows_leave_the_others_their_names(fitted):
    target = fitted(one_of_each("mug", "pen"), one_of_each("pen", "cat", "mug"), skip_unknown=True)
    assert (target.names, target.labels.tolist(), target.inputs.tolist()) == (["0", "2"], [1, 0], [[0], [2]])
    assert "Skipped 1 of 3" in target.notes[0]


def test_a_class_without_samples_need_not_match(fitted):
    target = Samples(inputs=np.ones((1, 1)), labels=np.array([1]), classes=["cat", "mug"])
    assert fitted(one_of_each("mug", "pen"), target).labels.tolist() == [0]


def test_classes_that_look_alike_are_pointed_out():
    assert "`Mug`, `mug`" in checked(one_of_each("Mug", "mug", "pen"), "source").notes[0]


@pytest.mark.parametrize(
    ("shape", "message"), [((2, 3), "3 values per sample, but the source has 1"), ((2, 8, 8), "holds images")]
)
def test_another_width_or_kind(fitted, shape, message):
    with pytest.raises(UserError, match=message):
        fitted(one_of_each("a"), Samples(inputs=np.zeros(shape)))


def test_images_may_differ_in_size_and_colour(fitted):
    target = fitted(Samples(inputs=np.zeros((2, 28, 28))), Samples(inputs=np.zeros((2, 32, 32, 3))))
    assert target.inputs.shape == (2, 3, 32, 32)


def test_files_are_described(tree):
    samples = Samples(inputs=[tree("a.png") / "a.png"])
    assert describe(samples) == InputSpec(kind="images", shape=(3, 4, 6))


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"inputs": []}, "no samples"),
        ({"labels": np.array([0]), "classes": ["a"]}, "2 samples but labels"),
        ({"labels": np.array([0, 1]), "classes": ["a"]}, "position among"),
        ({"labels": np.array([0, -2]), "classes": ["a"]}, "position among"),
        ({"names": ["a"]}, "1 names"),
        ({"columns": ["a"]}, "1 columns"),
        ({"classes": ["a", "a"]}, "more than one class named `a`"),
    ],
)
def test_samples_that_contradict_themselves(fields, message):
    with pytest.raises(UserError, match=message):
        checked(Samples(**{"inputs": np.zeros((2, 3)), **fields}), "source")


@pytest.mark.parametrize("count", [0, 2])
@pytest.mark.parametrize(
    ("channels", "arrange"),
    [
        (1, lambda x: x[:, 0]),
        (1, np.array),
        (3, np.array),
        *((c, lambda x: x.transpose(0, 2, 3, 1)) for c in (1, 3)),
    ],
)
def test_layouts_settle_as_views(count, channels, arrange):
    images = np.random.default_rng(0).random((count, channels, 5, 6))
    given = arrange(images)
    settled = settle(given, "batch")
    assert np.array_equal(settled, images)
    assert count == 0 or np.shares_memory(settled, given)


@pytest.mark.parametrize(
    ("pixel", "seen"),
    [(np.uint8([255, 0, 0, 51]), [255, 204, 204]), (np.float32([1, 0, 0, 0.5]), [1, 0.5, 0.5])],
)
def test_alpha_lies_over_white(pixel, seen):
    settled = settle(np.tile(pixel, (1, 5, 6, 1)), "batch")
    assert (settled[0, :, 0, 0].tolist(), settled.dtype) == (seen, pixel.dtype)


@pytest.mark.parametrize("dtype", [">f4", bool, np.longdouble])
def test_types_that_torch_lacks_are_converted(dtype):
    settled = settle(np.array([[0, 1]], dtype), "batch")
    assert (settled.tolist(), settled.dtype) == ([[0, 1]], np.float32)


@pytest.mark.parametrize("value", [np.nan, -np.inf, 1e300])
def test_the_row_that_is_not_finite_is_named(monkeypatch, value):
    monkeypatch.setattr("ouda_core.inputs.arrays._CHUNK_VALUES", 8)
    vectors = np.zeros((9, 4))
    vectors[7, 2] = value
    with pytest.raises(UserError, match="batch: row 7 "):
        settle(vectors, "batch")


@pytest.mark.parametrize("array", [np.zeros(3), np.zeros((2, 0)), np.zeros((2, 5, 5, 5)), np.array([["a"]])])
def test_arrays_that_hold_no_samples(array):
    with pytest.raises(UserError, match="batch: the"):
        settle(array, "batch")
