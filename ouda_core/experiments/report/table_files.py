"""A table as Markdown, CSV and LaTeX. In each, users' text stays text."""

import re

from ouda_core.experiments.report.cells import UNDONE
from ouda_core.experiments.report.content import Cell, Number, Table, one_line
from ouda_core.support.spreadsheet import csv_lines

_MARKDOWN = re.compile(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])")
_EXPONENT, _POWER = re.compile(r"(?<=\d)e\+?(-?)0*(\d+)"), r"{\\times}10^{\1\2}"
_PARTS = ("", " sd", " seeds", " low", " high")
_GREEK = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi - pi rho varsigma sigma tau "
    "upsilon phi chi psi omega"
)
_CAPITALS = "Gamma Delta Theta Lambda Xi Pi Sigma Phi Psi Omega"
_LATEX = str.maketrans(
    {each: f"\\{each}" for each in "#$%&_{}"}
    | {chr(ord("α") + place): f"$\\{name}$" for place, name in enumerate(_GREEK.split()) if name != "-"}
    | {letter: f"$\\{name}$" for letter, name in zip("ΓΔΘΛΞΠΣΦΨΩ", _CAPITALS.split(), strict=True)}
    # In braces, or the `\\` or rule before a row would take them as its options.
    | {each: f"{{{each}}}" for each in "[]*"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "`": r"\textasciigrave{}",
        "→": r"$\rightarrow$",
        "±": r"$\pm$",
        "†": r"$\dagger$",
        "‡": r"$\ddagger$",
        "−": "$-$",
        "≤": r"$\leq$",
        "≥": r"$\geq$",
        "∞": r"$\infty$",
        '"': r"\texttt{\char34}",
        "–": "--",
    }
)


def markdown(table: Table) -> str:
    def escaped(text: str) -> str:
        return _MARKDOWN.sub(r"\\\g<0>", one_line(text))

    rule = ["---:" if numeric else "---" for numeric in table.numeric]
    rows = [map(escaped, table.header), rule, *(map(escaped, row) for row in table.texts)]
    grid = "\n".join(f"| {' | '.join(row)} |" for row in rows)
    return "\n\n".join([f"**{escaped(table.caption.strip())}**", grid, *table.notes]) + "\n"


def latex(table: Table) -> str:
    best = _best(table)
    rows = [
        r"\midrule " * (place > 0 and place in table.baselines)
        + " & ".join(_latex_cell(cell, (place, column) in best) for column, cell in enumerate(row))
        + r" \\"
        for place, row in enumerate(table.rows)
    ]
    facts = "; ".join(f"{key}: {value}" for key, value in table.facts.items())
    notes = (note.replace("`", "") for note in table.notes)
    sentences = [f"{table.title}.", *[f"{facts[:1].upper()}{facts[1:]}."] * bool(facts), *notes]
    sentences += ["The best of each column is in bold."] * bool(best)
    lines = [
        r"% Needs \usepackage{booktabs,graphicx}.",
        r"\begin{table*}",
        r"\centering\small",
        rf"\caption{{{_latex_text(' '.join(sentences))}}}",
        rf"\label{{tab:{table.name}}}",
        r"\medskip",
        # Shrunk to the page only if it is wider.
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{{''.join('r' if numeric else 'l' for numeric in table.numeric)}}}",
        r"\toprule",
        " & ".join(map(_latex_text, table.header)) + r" \\",
        r"\midrule",
        *rows,
        r"\bottomrule",
        r"\end{tabular}}",
        r"\end{table*}",
    ]
    return "\n".join(lines) + "\n"


def _best(table: Table) -> set[tuple[int, int]]:
    """Row and column. Numbers that are printed alike are equal, and a column of equals has no best."""
    best = set()
    for column in table.ranked:
        cells = enumerate(row[column] for row in table.rows)
        printed = {place: float(cell.centre) for place, cell in cells if isinstance(cell, Number)}
        if len(set(printed.values())) > 1:
            best |= {(place, column) for place, value in printed.items() if value == max(printed.values())}
    return best


def _latex_text(text: str) -> str:
    # Two hyphens would become a dash.
    return re.sub("-(?=-)", "-\0", one_line(text)).translate(_LATEX).replace("\0", "{}")


def _latex_cell(cell: Cell, is_best: bool) -> str:
    if not isinstance(cell, Number):
        return _latex_text("–" if cell is None else cell)
    centre = rf"\mathbf{{{cell.centre}}}" if is_best else cell.centre
    spread = cell.spread.replace("± ", r"\pm")
    number = f"${centre}$" + rf"\,{{\scriptsize${spread}$}}" * bool(spread)
    return f"{_EXPONENT.sub(_POWER, number)} {_latex_text(cell.remark)}".rstrip()


def csv(table: Table) -> str:
    """A mean over seeds becomes several columns, so that every number can be computed with."""
    widths = [max(map(_width, column)) for column in zip(*table.rows, strict=True)]
    header = [
        title + part for title, width in zip(table.header, widths, strict=True) for part in _PARTS[:width]
    ]
    rows = [
        [part for cell, width in zip(row, widths, strict=True) for part in _parts(cell)[:width]]
        for row in table.rows
    ]
    # Numbers stay numbers, so a row tells of lost steps in a column of its own.
    lost = [any(isinstance(cell, Number) and UNDONE in cell.remark for cell in row) for row in table.rows]
    if any(lost):
        header.append("steps undone")
        rows = [[*row, "yes" if each else "no"] for row, each in zip(rows, lost, strict=True)]
    return csv_lines([[*header, *table.facts], *([*row, *table.facts.values()] for row in rows)])


def _width(cell: Cell) -> int:
    if not isinstance(cell, Number):
        return 1
    return 5 if cell.interval else 3 if cell.seeds else 1


def _parts(cell: Cell) -> list[str]:
    if not isinstance(cell, Number):
        return [cell or "", *[""] * len(_PARTS)]
    numbers = (cell.mean, cell.deviation, cell.seeds, *(cell.interval or (None, None)))
    return ["" if each is None else f"{each:.8g}" for each in numbers]
