"""Names stay text in every form."""

import csv
import html
import io
import re

from markdown_it import MarkdownIt

from ouda_core.experiments.report import table_files
from ouda_core.experiments.report.content import Number, Table
from ouda_core.experiments.report.figures import plotting


def table_of(*names):
    rows = [[name, Number(-1.5, 0.25, 3)] for name in names]
    return Table(name="t", title="T", header=["method", "A→W"], rows=rows, facts={"protocol": "last"})


def test_markdown_renders_back_to_the_names(awkward):
    names = [*awkward, "*a* `b` [c](d) ![e](f) ~~g~~ _h_ i_j", "end\\"]
    page = (
        MarkdownIt("commonmark")
        .enable(["table", "strikethrough"])
        .render(table_files.markdown(table_of(*names)))
    )
    assert [html.unescape(cell) for cell in re.findall("<td>([^<]*)</td>", page)] == names


def test_latex_escapes_every_special_character():
    text = table_files.latex(table_of(r"\input{x} 5% $a_b^c$ & #~", "[1] α\n<"))
    assert (
        r"\textbackslash{}input\{x\} 5\% \$a\_b\textasciicircum{}c\$ \& \#\textasciitilde{} & $-1.5$"
    ) in text
    assert r"{[}1{]} $\alpha$\textbackslash{}n\textless{} &" in text
    assert r"method & A$\rightarrow$W \\" in text
    assert text.isascii()


def test_csv_has_plain_numbers_the_protocol_and_no_formula():
    assert list(csv.reader(io.StringIO(table_files.csv(table_of("=1+1", 'a,"b'))))) == [
        ["method", "A→W", "A→W sd", "A→W seeds", "protocol"],
        ["'=1+1", "-1.5", "0.25", "3", "last"],
        ['a,"b', "-1.5", "0.25", "3", "last"],
    ]


def test_legends_keep_underscores_and_dollars(sweep, parts, awkward):
    for name in awkward:
        sweep.add("$t^$", name, last=60)
    with plotting.styled():
        figure = parts(sweep.path)["accuracy-per-step-$t^$"].draw()
        figure.draw_without_rendering()
    assert [text.get_text() for text in figure.axes[0].get_legend().get_texts()] == [*awkward, "source only"]


def test_the_page_the_terminal_and_file_names(sweep, ouda):
    method = "<script>[red]\x1b[2J\udcff"
    sweep.add("../a", method, last=60)
    sweep.add("..\\A", method, last=70)
    status, printed = ouda("report", sweep.path)
    assert status == 0
    assert r"<script>[red]\x1b[2J\udcff" in printed
    page = (sweep.path / "report/index.html").read_text(encoding="utf-8")
    assert r"&lt;script&gt;[red]\x1b[2J\udcff" in page
    assert "<script" not in page
    assert "<code>last</code>" in page
    assert {file.name for file in sweep.path.glob("report/accuracy-per-step*.png")} == {
        "accuracy-per-step-a.png",
        "accuracy-per-step-A-2.png",
    }
