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
        ("Parts, May 2024\n" + CLEAN, {}),
        ("Parts, hall 3, line 2, May 2024\nRate,100\n" + CLEAN, {}),
        ("Parts; hall 3 | May, 2024, final, checked, signed\n" + CLEAN, {}),
        ("Parts, May\n" + CLEAN.replace(",", ";").replace(".", ","), {"decimal_comma": True}),
        (CLEAN + "Total,1.75,998,\n", {}),
        (CLEAN.replace(",", "   ").replace("\n", " \n "), {"name": "a.dat"}),
        (CLEAN.replace("mug", '"mug" ').replace("width", '"width"'), {}),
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
        (CLEAN + '009,1,1,"mug\n010,1,1,mug\n', {}, "line 4: a quote is left open"),
        (CLEAN + '009,1,1,"mug', {}, "line 4: a quote is left open"),
        (CLEAN + '"009,1,1,mug\n"010",1,1,mug\n', {}, "line 4: a quote is left open"),
        (CLEAN + '009,1,1,"mug\n010,1,1,5"\n011,1,1,mug', {}, "line 4: a quote is left open"),
        (CLEAN + '"two\nlines",1,1,mug\n010,,1,mug', {}, "line 6, column `width`: the cell is empty"),
        (CLEAN.replace("label\n", "label\n-,mm,mm,-\n"), {}, "line 2, column `width`: `mm` is not a number"),
        (CLEAN.replace("id,", ""), {}, "line 2: the row has 4 cells, but line 1 has 3"),
        (",0.5,1.5\n0.5,1.5,2.5", {}, "line 1, column `1`: the cell is empty"),
        (CLEAN + "009,1,5,1,mug", {}, "line 4: the row has 5 cells"),
        (CLEAN.replace("label", "kind"), {}, "line 2, column `kind`: `mug` is not a number.*`label`"),
        (CLEAN.replace(",", ";").replace(".", ","), {}, "line 2, column `width`.*decimal_comma: true"),
        ("a;b\n1.234;1,5", {"decimal_comma": True}, r"`1\.234` has a point"),
        (CLEAN.replace("depth", "width"), {}, "more than one column named `width`"),
        (CLEAN.replace("depth", "class"), {}, "any of `class`, `label`"),
        (CLEAN, {"label": "labell"}, "did you mean `label`"),
        (CLEAN, {"id": "serial"}, "no column `serial`"),
        ("width,target\n1,0.37", {}, "looks like a measurement"),
        ("width,label\n", {}, "no rows"),
        ("", {}, "is empty"),
    ],
)
def test_messages(read, text, options, message):
    with pytest.raises(UserError, match=message):
        read(text, **options)


@pytest.mark.parametrize("name", ["a;b", "1|2|3", "a;b|c;", "a\tb", '5" pipe', "3 4"])
@pytest.mark.parametrize("header", ["id,width,label\n", ""])
def test_ids_may_hold_other_separators(read, name, header):
    options = {} if header else {"id": 1, "label": 3}
    rows = f"{name},1.5,mug\n" * 3 if header else f"{name},1.5,mug,2.5,3.5,4.5\n" * 3
    samples = read(header + rows, **options)
    assert (samples.names, samples.inputs[:, 0].tolist()) == ([name] * 3, [1.5] * 3)


@pytest.mark.parametrize(
    ("text", "options", "labels"),
    [
        ("1.5,-2\n0.25,1e3\n", {}, None),
        (" 1.5  -2\n 0.25 1e3\n", {"name": "a.txt"}, None),
        ("# width depth\n1.5\t-2\n0.25\t1e3\n", {"name": "a.dat"}, None),
        ("# width depth\n1.5 -2\n0.25 1e3\n", {"name": "a.dat"}, None),
        ("1,5;-2\n0,25;1e3\n", {"decimal_comma": True}, None),
        ("Parts\n1.5,-2\n0.25,1e3\n", {"header": False}, None),
        ("1.5,-2,mug\n0.25,1e3,pen\n", {"label": 3, "name": "a.data"}, ["mug", "pen"]),
        ("1.5,-2,y\n0.25,1e3,y\n", {"label": -1}, ["y", "y"]),
        ("Parts, May\n7,1.5,-2,0\n8,0.25,1e3,0\n", {"label": 1, "ignore": [4]}, ["7", "8"]),
    ],
)
def test_no_header(read, class_names, text, options, labels):
    samples = read(text, **options)
    assert (samples.inputs.tolist(), samples.columns) == (VALUES, None)
    assert (samples.labels is None) if labels is None else class_names(samples) == labels


def test_columns_may_be_named_by_numbers(read, fitted):
    source, text = read("400,410.5,label\n1,2,mug\n3,4,pen"), "400,410.5\n1,2"
    assert source.columns == read(text, header=True).columns == ["400", "410.5"]
    with pytest.raises(UserError, match="`header: true`"):
        fitted(source, read(text))


@pytest.mark.parametrize("missing", ["", "NA", "null", "NULL", "NaN", "#N/A", "<NA>", "?"])
def test_a_missing_label_is_no_class(read, class_names, missing):
    samples = read(f"{CLEAN}009,1,1,{missing}")
    assert (class_names(samples), samples.classes) == (["mug", "größe", None], ["größe", "mug"])
    assert "line 4, column `label`" in samples.notes[0]


def test_the_user_says_what_means_no_label(read, class_names):
    text = "width,label\n1,NA\n2,-1\n3,None\n4,Na"
    assert class_names(read(text)) == [None, "-1", "None", "Na"]
    assert "Took `None` for a class" in read(text).notes[0]
    assert class_names(read(text, unlabelled=[])) == ["NA", "-1", "None", "Na"]
    assert class_names(read(text, unlabelled=[-1])) == ["NA", None, "None", "Na"]


def test_a_long_table_keeps_its_line_numbers(read):
    rows = [f"{row},{row % 2 == 0}\n" for row in range(9000)]
    assert read("a,b\n" + "".join(rows)).inputs.sum(axis=0).tolist() == [sum(range(9000)), 4500]
    with pytest.raises(UserError, match="line 9003, column `a`"):
        read("a,b\n\n" + "".join(rows) + "x,1")


def test_a_measurement_with_a_name_of_ids_is_a_feature(read):
    source = read("index,width,label\n1.33,1,mug\n1.52,2,pen\n1.47,3,pen\n")
    assert (source.columns, source.remembered) == (["index", "width"], {"keep": ["index"]})
    assert read("index,width\n1.33,1\n", keep=["index"]).columns == ["index", "width"]
    assert read("index,width\n0.5,1\n1.0,2\n1.5,2\n").names == ["0.5", "1.0", "1.5"]
    assert "`keep`" in read("index,width\n" + "3,1\n7,2\n" * 3).notes[0]
