"""A table for a paper: what it says, and that it compiles."""

import shutil
import subprocess

import pytest

from ouda_core.experiments.report import table_files
from ouda_core.experiments.report.content import Number, Table


def fill(sweep, tasks=("A→W", "W→A")):
    for seed, gap in enumerate((1, 2, 3)):
        for task, start in zip(tasks, range(50, 100, 4), strict=False):
            sweep.add(task, "up", seed, last=start + 10 * seed + gap, baseline=start + 10 * seed)
            sweep.add(task, "down", seed, last=start + 10 * seed - 5, baseline=start + 10 * seed)


def test_the_gain_is_paired_by_seed_and_has_students_interval(sweep, parts):
    fill(sweep)
    table = parts(sweep.path)["accuracy-last"]
    # The seeds lie 10 apart, and their gains of 1, 2 and 3 have a half width of 4.303 / √3.
    assert table.texts == [
        ["source only", "60.0 ± 10.0", "64.0 ± 10.0", "62.0 ± 10.0", "–"],
        ["up", "62.0 ± 11.0", "66.0 ± 11.0", "64.0 ± 11.0", "+2.0 [-0.5, +4.5]"],
        ["down", "55.0 ± 10.0", "59.0 ± 10.0", "57.0 ± 10.0", "-5.0 [-5.0, -5.0]"],
    ]
    header, _, up, _ = (line.split(",") for line in table_files.csv(table).splitlines())
    assert float(up[header.index("gain high")]) == pytest.approx(4.484, abs=1e-3)


def test_each_protocol_has_gains_whose_deviation_has_no_sign(sweep, parts):
    fill(sweep)
    tables = parts(sweep.path)
    assert tables["gain-last"].texts[0] == ["up", *["+2.0 ± 1.0"] * 4]
    assert tables["gain-last"].header[-2:] == ["average", "worst"]
    assert tables["gain-mean"].texts[0][1] == "+1.0 ± 1.0"
    assert str(Number(-0.01, style="+.1f")) == "+0.0"


def test_the_best_of_a_column_is_bold_with_its_equals_but_only_where_more_is_better(sweep, parts):
    for method, first, second in (("a", 60.02, 40), ("b", 59.98, 45)):
        sweep.add("t", method, last=first, timings={"steps": first})
        sweep.add("u", method, last=second, timings={"steps": second})
    tables = parts(sweep.path)
    text = table_files.latex(tables["accuracy-last"])
    assert r"source only & $50.0$ & $\mathbf{50.0}$ & $50.0$ & -- \\" in text
    assert r"a & $\mathbf{60.0}$ & $40.0$ & $50.0$ & $+0.0$ \\" in text
    assert r"b & $\mathbf{60.0}$ & $45.0$ & $\mathbf{52.5}$ & $+2.5$ \\" in text
    assert "bold" not in table_files.latex(tables["step-time"])


def test_the_caption_speaks_only_of_what_the_table_has(sweep, parts):
    def said():
        text = table_files.latex(parts(sweep.path)["accuracy-last"])
        (caption,) = (line for line in text.splitlines() if line.startswith(r"\caption"))
        words = (
            "deviation",
            "interval",
            "Round",
            "undone",
            "Only a row",
            "own source-only",
            "order",
            "online",
        )
        return [word for word in words if word in caption]

    sweep.add("t", "m", last=60)
    assert said() == []
    sweep.add("t", "m", 1, last=61, stream="sorted")
    assert said() == ["deviation", "interval", "order"]
    sweep.add("u", "other", last=70, undone_steps=1)
    assert said() == ["deviation", "Round", "undone", "Only a row", "order"]


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("pdflatex"), reason="TeX is not installed")
def test_every_table_compiles_and_fits_the_page(sweep, parts, awkward, tmp_path):
    fill(sweep, [f"{first}→{second}" for first in "ADW" for second in "ADW"])
    for name in [*awkward, "[1] *Ω ≤ λ é", 'a--"b"', r"\input{nowhere}"]:
        sweep.add(
            "A→W", name, last=60, stream="sorted", undone_steps=1, drift={"source": 1e-7, "target": 1e9}
        )
        sweep.add("A→W", "grid", settings={"k_1": name}, last=60)
    (sweep.plan("A→W", "broken") / "error.txt").write_text("KeyError: '$x_1^{'")
    tables = [part for part in parts(sweep.path).values() if isinstance(part, Table)]
    assert len(tables) > 20
    body = "\\clearpage\n".join(map(table_files.latex, tables))
    preamble = r"\documentclass[twocolumn]{article}\usepackage{booktabs,graphicx}"
    (tmp_path / "paper.tex").write_text(f"{preamble}\\begin{{document}}\n{body}\\end{{document}}\n", "utf-8")
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "-no-shell-escape", "paper.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout[-2000:]
    assert r"Overfull \hbox" not in done.stdout
