"""Excel, ARFF and LIBSVM."""

import sys
import zipfile

import numpy as np
import pytest

from ouda_core import UserError
from ouda_plugins.datasets.libsvm import Libsvm
from ouda_plugins.datasets.table import Table

ARFF = """% Two parts
@relation parts

@attribute width numeric
@ATTRIBUTE 'mean depth' REAL
@attribute kind {mug,'größe x'}
@data

1.5,-2,mug
% The second
0.25,1e3,'größe x'
"""
SVM = "2 1:1.5 2:-2\n1 1:0.25 2:1e3\n"
VALUES = [[1.5, -2], [0.25, 1000]]


def workbook(path, **sheets):
    def cell(place, value):
        if isinstance(value, str):
            return f'<c r="{place}" t="inlineStr"><is><t>{value}</t></is></c>'
        return "" if value is None else f'<c r="{place}"><v>{value!r}</v></c>'

    with zipfile.ZipFile(path, "w") as archive:
        for name, rows in sheets.items():
            body = "".join(
                f'<row r="{row}">{"".join(map(cell, (f"{letter}{row}" for letter in "ABCDE"), cells))}</row>'
                for row, cells in enumerate(rows, start=1)
            )
            sheet = f"<worksheet><sheetData>{body}</sheetData></worksheet>"
            archive.writestr(f"xl/worksheets/{name}.xml", sheet)
        kind = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
        listed = "".join(f'<sheet name="{name}" r:id="{name}"/>' for name in sheets)
        links = "".join(
            f'<Relationship Id="{n}" Type="{kind}/worksheet" Target="worksheets/{n}.xml"/>' for n in sheets
        )
        book = f'<Relationship Id="book" Type="{kind}/officeDocument" Target="xl/workbook.xml"/>'
        archive.writestr("_rels/.rels", f"<Relationships>{book}</Relationships>")
        archive.writestr(
            "xl/workbook.xml", f'<workbook xmlns:r="{kind}"><sheets>{listed}</sheets></workbook>'
        )
        archive.writestr("xl/_rels/workbook.xml.rels", f"<Relationships>{links}</Relationships>")
    return path


@pytest.fixture
def read(tmp_path):
    def write_and_read(text, name, **options):
        (tmp_path / name).write_bytes(text.encode())
        (dataset,) = (each for each in (Table, Libsvm) if each.recognises(tmp_path / name))
        return dataset(path=tmp_path / name, **options).read()

    return write_and_read


def test_a_workbook_keeps_its_digits_names_and_row_numbers(tmp_path, class_names):
    pytest.importorskip("fastexcel")
    top = [[], ["Parts, May"], ["id", "width", "depth", "label"]]
    may = [*top, ["007", 1.23456789e-12, "-2", 3], [], [8, 1 / 3, 1000, "mug"]]
    path = workbook(tmp_path / "a.xlsx", May=may, June=[*top, [1, 1, 1, 1], [2, None, 1, 1]], July=[])
    samples = Table(path=path).read()
    assert samples.inputs.tolist() == [[1.23456789e-12, -2], [1 / 3, 1000]]
    assert (samples.names, class_names(samples)) == (["007", "8"], ["3", "mug"])
    assert "`May`, `June`" in samples.notes[0]
    for sheet, message in (("June", "row 5, column `width`"), ("July", "is empty"), ("x", "it has `May`")):
        with pytest.raises(UserError, match=message):
            Table(path=path, sheet=sheet).read()


def test_a_workbook_that_cannot_be_read(tmp_path, read, monkeypatch):
    pytest.importorskip("fastexcel")
    with pytest.raises(UserError, match=r"as an Excel workbook.*Save it as CSV"):
        read("a,b", "a.xlsx")
    monkeypatch.setattr("ouda_plugins.datasets.tabular.excel.MAX_UNPACKED_BYTES", 100)
    with pytest.raises(UserError, match="over the limit of 100"):
        Table(path=workbook(tmp_path / "b.xlsx", May=[[1]])).read()
    monkeypatch.setitem(sys.modules, "fastexcel", None)
    with pytest.raises(UserError, match="needs the library fastexcel"):
        read("", "a.xlsx")


@pytest.mark.parametrize(
    "text",
    [
        ARFF,
        "\ufeff" + ARFF.replace("\n", "\r\n"),
        ARFF.replace("mug\n", "mug,\n").replace("x'\n", "x',\n"),
        ARFF.replace(",", ", "),
        ARFF.replace("'", '"'),
        ARFF.replace("mug\n", "mug % Ann's, checked\n").replace("REAL", "REAL % in cm"),
        ARFF.replace("0.25,1e3,", "0.25 , 1e3,\t"),
    ],
)
def test_arff(read, class_names, text):
    samples = read(text, "a.arff")
    assert (samples.inputs.tolist(), samples.columns) == (VALUES, ["width", "mean depth"])
    assert class_names(samples) == ["mug", "größe x"]


def test_arff_with_dates_strings_and_escaped_quotes(read, class_names):
    text = r"""@relation r
@attribute day date
@attribute name string
@attribute 'it\'s' numeric
@attribute kind {'men\'s',"5\" nail",'50%, or so'}
@data
2024-06-01T10:00:00,'a, b',1,'men\'s'
'2024-06-02 10:00',O'Neil,2,'5" nail'
?,c,3,'50%, or so' % checked
"""
    samples = read(text, "a.arff", ignore=["day"])
    assert (samples.inputs.tolist(), samples.columns) == ([[1], [2], [3]], ["it's"])
    assert samples.names == ["a, b", "O'Neil", "c"]
    assert class_names(samples) == ["men's", '5" nail', "50%, or so"]


def test_arff_with_an_unknown_class(read, class_names):
    assert class_names(read(ARFF + "1,1,?", "a.arff")) == ["mug", "größe x", None]


@pytest.mark.parametrize(
    ("text", "name", "options"),
    [
        (SVM, "a.dat", {}),
        (SVM.replace(" 1:", " 0:").replace(" 2:", " 1:"), "a.txt", {}),
        ("\ufeff# Parts\r\n" + SVM.replace("\n", " # größe\r\n\r\n"), "a1a", {}),
        (SVM.replace("\n", " 3:7\n"), "a.svm", {"width": 2}),
    ],
)
def test_libsvm(read, class_names, text, name, options):
    samples = read(text, name, **options)
    assert (samples.inputs.tolist(), class_names(samples)) == (VALUES, ["2", "1"])


def test_libsvm_leaves_zeros_out(read, class_names):
    samples = read("+1 2:5\n-1\n-1 1:3\n", "a.dat", first_index=0, width=4)
    assert samples.inputs.tolist() == [[0, 0, 5, 0], [0, 0, 0, 0], [0, 3, 0, 0]]
    assert class_names(samples) == ["1", "-1", "-1"]


@pytest.mark.parametrize(
    ("text", "name", "message"),
    [
        (ARFF + "1,?,mug", "a.arff", r"line 12, column `mean depth`: `\?` is not a number"),
        (ARFF + "1,1,pen\n1,1,mug", "a.arff", "line 12: `pen` is none of"),
        (ARFF + "1,1", "a.arff", "line 12: the row has 2 values for 3"),
        (ARFF + "1,1,mug,1", "a.arff", "line 12: the row has 4 values for 3"),
        (ARFF + "{0 1}", "a.arff", "line 12: sparse ARFF"),
        (ARFF + "1,1,'mug", "a.arff", "line 12: a quote is left open"),
        ("", "a.arff", "no line `@data`"),
        (SVM + "\n1 1:x\n" + SVM, "a.dat", "line 4: could not convert"),
        (SVM + "1 2:1 1:1", "a.dat", "line 3: .*rising indices"),
        (SVM + "0.5 1:1", "a.dat", "holds 0.5 in row 2"),
        (SVM + "1 2000000000:1", "a.dat", "over the limit"),
        ("", "a.libsvm", "holds no `index:value`"),
    ],
)
def test_messages(read, text, name, message):
    with pytest.raises(UserError, match=message):
        read(text, name)


def test_the_fields_tables(real_data):
    tables = real_data / "tables"
    gas = Libsvm(path=tables / "gas/batch1.dat").read()
    assert (gas.inputs.shape, np.bincount(gas.labels).tolist()) == ((445, 128), [90, 98, 83, 30, 70, 74])
    for data, labels, rows in (
        ("weather/NEweather_data.csv", "weather/NEweather_class.csv", 18_159),
        ("electricity/elec2_data.dat", "electricity/elec2_label.dat", 45_312),
    ):
        samples = Table(path=tables / data, labels=tables / labels).read()
        assert (samples.inputs.shape, samples.classes) == ((rows, 8), ["0", "1"])


def test_a_refusal_names_the_other_sheets(tmp_path):
    pytest.importorskip("fastexcel")
    with pytest.raises(UserError, match="`About`, `May`; `sheet` chooses"):
        Table(path=workbook(tmp_path / "a.xlsx", About=[["Parts"], ["by Ada"]], May=[[1, 2]])).read()
