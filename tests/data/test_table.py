import polars
import pytest

from ouda_core import UserError
from ouda_plugins.datasets.table import Table

CLEAN = "id,width,depth,label\n007,1.5,-2,mug\n008,0.25,1e3,größe\n"
VALUES = [[1.5, -2], [0.25, 1000]]


@pytest.fixture
def read(tmp_path):
    def write_and_read(text, name="a.csv", **options):
        (tmp_path / name).write_bytes(text.encode())
        assert Table.recognises(tmp_path / name)
        return Table(path=tmp_path / name, **options).read()

    return write_and_read


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (CLEAN, {}),
        ("\ufeff" + CLEAN.replace("\n", "\r\n"), {}),
        ("\n" + CLEAN.replace("\n", "\n,,,\n\n"), {}),
        (CLEAN.replace(",", "\t"), {"name": "a.tsv"}),
        (CLEAN.replace(",", ";"), {}),
        ("sep=;\n" + CLEAN.replace(",", ";").replace(".", ","), {"decimal_comma": True}),
        (CLEAN.replace(",", " "), {"separator": " "}),
        (CLEAN.replace(",", " , ").replace("-", "−"), {}),
        (CLEAN.replace("\n", ",,\n"), {}),
        ("Parts of May,,,\n\n" + CLEAN, {}),
        (CLEAN.replace("label", "Class"), {}),
        (CLEAN.replace("label", "y"), {}),
        (CLEAN.replace("label", "kind").replace("id,", "serial,"), {"label": "kind", "id": "serial"}),
        (CLEAN.replace("id,", ","), {}),
        (",id,width,depth,label\n0,007,1.5,-2,mug\n1,008,0.25,1e3,größe\n", {}),
        (CLEAN.replace("\n", ",May\n"), {"ignore": ["May"]}),
    ],
)
def test_forms_give_the_same_data(read, class_names, text, options):
    samples = read(text, **options)
    assert (samples.inputs.tolist(), samples.columns) == (VALUES, ["width", "depth"])
    assert (samples.names, class_names(samples)) == (["007", "008"], ["mug", "größe"])


def test_parquet(tmp_path, class_names):
    path = tmp_path / "a [1].parquet"
    frame = polars.DataFrame({"width": [1.5, 0.25], "depth": [-2, 1000], "label": [3.0, 1.0]})
    path.write_bytes(b"not Parquet")
    with pytest.raises(UserError, match="as Parquet"):
        Table(path=path).read()
    frame.write_parquet(path)
    samples = Table(path=path).read()
    assert (samples.inputs.tolist(), class_names(samples), samples.names) == (VALUES, ["3", "1"], None)
    frame.with_columns(depth=polars.Series([1, None])).write_parquet(path)
    with pytest.raises(UserError, match=r"row 1 .* column `depth`: the cell is empty"):
        Table(path=path).read()


@pytest.mark.parametrize(
    ("text", "options", "values"),
    [
        ("width,depth\n1,2", {}, [1, 2]),
        ("width,depth\n1,2", {"label": "kind"}, [1, 2]),
        ("width,depth,label\n1,2,", {}, [1, 2]),
        ("x,y,z\n1,2,3", {}, [1, 2, 3]),
        ("0,1\n0,1", {}, [0, 1]),
        ("wet,cold\nTrue,FALSE", {}, [1, 0]),
        ("file,f1,f2\na.jpg,0.5,1.5", {}, [0.5, 1.5]),
    ],
)
def test_unlabelled(read, text, options, values):
    samples = read(text, **options)
    assert (samples.inputs.tolist(), samples.labels) == ([values], None)


def test_columns_are_matched_by_name(read, fitted):
    target = fitted(read(CLEAN), read("label,age,Depth,width\nmug,9,2,1"))
    assert (target.inputs.tolist(), target.labels.tolist()) == ([[1, 2]], [1])
    assert "`age`" in target.notes[0]
    assert "Depth → depth" in target.notes[1]
    with pytest.raises(UserError, match="lacks the source's columns `depth`"):
        fitted(read(CLEAN), read("width,height\n1,2"))


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (CLEAN + "\n009,1,,mug", {}, "line 5, column `depth`: the cell is empty"),
        (CLEAN + "009,NaN,1,mug", {}, "line 4, column `width`: `NaN` is not finite"),
        (CLEAN + "009,1,1,", {}, "line 4, column `label`: the label is missing"),
        (CLEAN + "009,1,5,1,mug", {}, "line 4: the row has 5 cells"),
        (CLEAN.replace("label", "kind"), {}, "line 2, column `kind`: `mug` is not a number.*`label`"),
        (CLEAN.replace(",", ";").replace(".", ","), {}, "line 2, column `width`.*decimal_comma: true"),
        ("a;b\n1.234;1,5", {"decimal_comma": True}, r"`1\.234` has a point"),
        (CLEAN.replace("depth", "width"), {}, "more than one column named `width`"),
        (CLEAN.replace("depth", "class"), {}, "any of `class`, `label`"),
        (CLEAN, {"label": "Label"}, "did you mean `label`"),
        (CLEAN, {"id": "serial"}, "no column `serial`"),
        ("width,target\n1,0.37", {}, "looks like a measurement"),
        ("5.1,3.5,0\n4.9,3.0,1", {}, "Add a header"),
        ("width,label\n", {}, "no rows"),
        ("", {}, "is empty"),
    ],
)
def test_messages(read, text, options, message):
    with pytest.raises(UserError, match=message):
        read(text, **options)
