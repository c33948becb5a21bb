import numpy as np
import pytest

from ouda_core import UserError
from ouda_plugins.datasets.arrays import Arrays
from ouda_plugins.datasets.table import Table


@pytest.fixture
def read(tmp_path):
    (tmp_path / "a.csv").write_text("id,width\na,1\nb,2\nc,3\n")

    def write_and_read(text):
        (tmp_path / "b.csv").write_text(text)
        return Table(path=tmp_path / "a.csv", labels=tmp_path / "b.csv").read()

    return write_and_read


@pytest.mark.parametrize(
    "text",
    [
        "1\n0\n1\n",
        "1.000000000000000000e+00\n0.000000000000000000e+00\n1.0\n\n",
        "1 0 1",
        "rain\n1\n0\n1",
        ",rain\n0,1\n1,0\n2,1",
        "Labels of May\n\nid,label,\na,1,\nb,0,\nc,1,",
    ],
)
def test_forms_give_the_same_labels(read, class_names, text):
    assert class_names(read(text)) == ["1", "0", "1"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1\n0\n", "2 labels, but there are 3 samples"),
        ("1\n0\n1\n0", "4 labels"),
        ("label\npen\nmug", "2 labels"),
        ("1,5\n0,6\n1,7", "2 columns"),
        ("id,label\na,1\nc,0\nb,1", r"line 3 is for `c`, but .*a\.csv, line 3 is `b`"),
    ],
)
def test_labels_that_might_be_out_of_step_are_refused(read, text, message):
    with pytest.raises(UserError, match=message):
        read(text)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("pen\n\nmug\n", ["pen", None, "mug"]),
        ("kind\npen\n\nmug\n", ["pen", None, "mug"]),
        ("Labels of May\nlabel,note\n,\npen,\n,\n", [None, "pen", None]),
        ("pen\n\nmug\n\n", ["pen", None, "mug"]),
        ("pen\n\nmug\n\npen\n\n", ["pen", "mug", "pen"]),
    ],
)
def test_empty_rows_keep_each_label_with_its_sample(read, class_names, text, expected):
    assert class_names(read(text)) == expected


def test_labels_beside_a_npy(tmp_path, class_names):
    np.save(tmp_path / "noise.npy", np.zeros((3, 4, 4, 3), np.uint8))
    np.save(tmp_path / "labels.npy", [7, np.nan, 2])
    assert "labels.npy" in Arrays(path=tmp_path / "noise.npy").read().notes[0]
    samples = Arrays(path=tmp_path / "noise.npy", labels=tmp_path / "labels.npy").read()
    assert class_names(samples) == ["7", None, "2"]
    assert isinstance(samples.inputs, np.memmap)
