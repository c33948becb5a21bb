"""A table as Markdown, CSV and LaTeX. In each, users' text stays text."""

import re

from ouda_core.experiments.report.content import Cell, Number, Table, one_line
from ouda_core.support.spreadsheet import csv_lines

_MARKDOWN = re.compile(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])")
_GREEK = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi - pi rho varsigma sigma tau "
    "upsilon phi chi psi omega"
)
_LATEX = str.maketrans(
    {each: f"\\{each}" for each in "#$%&_{}"}
    | {chr(ord("α") + place): f"$\\{name}$" for place, name in enumerate(_GREEK.split()) if name != "-"}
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
        "Δ": r"$\Delta$",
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
    def escaped(text: str) -> str:
        return one_line(text).translate(_LATEX)

    header, *rows = (" & ".join(map(escaped, row)) + r" \\" for row in (table.header, *table.texts))
    body = [
        rf"\midrule {row}" if place and place in table.baselines else row for place, row in enumerate(rows)
    ]
    caption = " ".join(
        [f"{escaped(table.caption)}.", *(escaped(note.replace("`", "")) for note in table.notes)]
    )
    lines = [
        r"% Needs \usepackage{booktabs}.",
        r"\begin{table*}",
        r"\centering\small",
        rf"\caption{{{caption}}}",
        rf"\begin{{tabular}}{{{''.join('r' if numeric else 'l' for numeric in table.numeric)}}}",
        r"\toprule",
        header,
        r"\midrule",
        *body,
        r"\bottomrule",
        r"\end{tabular}",
        r"\end{table*}",
    ]
    return "\n".join(lines) + "\n"


def csv(table: Table) -> str:
    """A mean over seeds becomes three columns, so that every number can be computed with."""
    spread = [
        any(isinstance(cell, Number) and cell.seeds for cell in column)
        for column in zip(*table.rows, strict=True)
    ]
    header = [
        part
        for title, split in zip(table.header, spread, strict=True)
        for part in ((title, f"{title} sd", f"{title} seeds") if split else (title,))
    ]
    rows = [
        [part for cell, split in zip(row, spread, strict=True) for part in _parts(cell)[: 3 if split else 1]]
        for row in table.rows
    ]
    return csv_lines([[*header, *table.facts], *([*row, *table.facts.values()] for row in rows)])


def _parts(cell: Cell) -> list[str]:
    if not isinstance(cell, Number):
        return [cell or "", "", ""]
    return ["" if each is None else f"{each:.8g}" for each in (cell.mean, cell.deviation, cell.seeds)]
