"""Making a report, and putting its files in their folder."""

import base64
import io
import json
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from importlib.resources import files
from itertools import count
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup, escape

from ouda_core.experiments.report import table_files
from ouda_core.experiments.report.content import Picture, Report, Table, one_line
from ouda_core.experiments.report.figures import plotting
from ouda_core.experiments.report.job_report import job_report
from ouda_core.experiments.report.run_report import run_report
from ouda_core.experiments.report.runs import Run
from ouda_core.experiments.report.sweep_report import sweep_report
from ouda_core.experiments.report.trials import read_trials
from ouda_core.experiments.run_folder import RunFolder
from ouda_core.jobs.folder import JobFolder, folder_beside
from ouda_core.support.errors import UserError
from ouda_core.support.progress import tracked

PAGE = "index.html"
_LIST = ".files.json"
_DPI = 160
_PAGE_PIXELS_PER_INCH = 104


def folder_of(out: Path) -> Path:
    """The folder of a run or a sweep, or the one beside the answers of `ouda adapt`."""
    beside = folder_beside(out)
    return beside if not out.is_dir() and beside.is_dir() else out


def read_report(folder: Path, validators: Sequence[str] = (), plugins: Iterable[Path] = ()) -> Report:
    title = folder.resolve().name
    if not folder.is_dir():
        raise UserError(f"{folder} is not a folder: give the `--out` of a run, a sweep or `ouda adapt`")
    if validators and not (folder / "sweep.json").exists():
        raise UserError(f"--validator chooses among the trials of a sweep, but {folder} has no sweep.json")
    if (job := JobFolder(folder)).health.exists():
        return job_report(title.removesuffix(".snapshots"), job.health)
    if job.files():
        raise UserError(f"{folder} is from an `ouda adapt` that kept no log of its health: run it again")
    if (folder / "sweep.json").exists():
        return sweep_report(title, read_trials(folder / "sweep.json"), validators, plugins)
    if RunFolder(folder).result.exists():
        return run_report(title, Run(folder))
    if RunFolder(folder).steps.exists():
        raise UserError(f"the run in {folder} has not finished: wait for it, or finish it with --resume")
    raise UserError(f"{folder} has no result.json or sweep.json: give the `--out` of a run or a sweep")


def write_report(report: Report, out: Path) -> Path:
    """Write the page, the tables and the figures, and return the page's path."""
    earlier = _earlier_files(out)
    contents: dict[str, bytes] = {}
    shown: dict[int, dict[str, Any]] = {}
    stems: set[str] = set()
    for part in tracked([part for part in report.parts if not isinstance(part, str)], "Drawing"):
        stem = _free_stem(part.name, stems)
        forms, shown[id(part)] = (
            _table(replace(part, name=stem)) if isinstance(part, Table) else _picture(part)
        )
        shown[id(part)] |= {"stem": stem, "suffixes": list(forms)}
        contents |= {f"{stem}.{suffix}": content for suffix, content in forms.items()}
    contents[PAGE] = _encoded(_page(report, shown))

    out.mkdir(exist_ok=True)
    present = {file.name for file in out.iterdir()}
    if foreign := sorted((present - earlier) & contents.keys()):
        raise UserError(f"{out / foreign[0]} was not written by `ouda report`, which needs the name: move it")
    # Listed first, so that an interrupted report leaves no file that the next one would not know as its own.
    _list_files(out, earlier | contents.keys())
    for name, content in contents.items():
        (out / name).write_bytes(content)
    for stale in (present & earlier) - contents.keys():
        (out / stale).unlink()
    _list_files(out, set(contents))
    return out / PAGE


def _earlier_files(out: Path) -> set[str]:
    if out.exists() and not out.is_dir():
        raise UserError(f"{out} is a file, and the report needs a folder of that name: move it")
    try:
        return set(json.loads((out / _LIST).read_bytes())["files"]) if (out / _LIST).exists() else set()
    except (ValueError, KeyError, TypeError) as error:
        raise UserError(f"{out / _LIST} is damaged: move or remove the folder {out}") from error


def _list_files(out: Path, names: set[str]) -> None:
    (out / _LIST).write_text(json.dumps({"format": 1, "files": sorted(names)}), encoding="utf-8")


def _free_stem(name: str, taken: set[str]) -> str:
    """A name that every file system and LaTeX accept, and that differs from the others by more than case."""
    stem = re.sub(r"[^A-Za-z0-9]+", "-", name)[:80].strip("-")
    candidates = (stem if number == 1 else f"{stem}-{number}" for number in count(1))
    free = next(each for each in candidates if each.lower() not in taken)
    taken.add(free.lower())
    return free


def _encoded(text: str) -> bytes:
    return text.encode(errors="backslashreplace")


def _table(table: Table) -> tuple[dict[str, bytes], dict[str, Any]]:
    writers = {"md": table_files.markdown, "csv": table_files.csv, "tex": table_files.latex}
    return {suffix: _encoded(write(table)) for suffix, write in writers.items()}, {}


def _picture(picture: Picture) -> tuple[dict[str, bytes], dict[str, Any]]:
    png, pdf = io.BytesIO(), io.BytesIO()
    with plotting.styled():
        figure = picture.draw()
        figure.savefig(png, format="png", dpi=_DPI)
        # Laying out costs as much as drawing, and once is enough.
        figure.set_layout_engine(None)
        figure.savefig(pdf, format="pdf", dpi=2 * _DPI, metadata={"CreationDate": None})
    width, height = (round(inches * _PAGE_PIXELS_PER_INCH) for inches in figure.get_size_inches())
    image = {"image": base64.b64encode(png.getvalue()).decode(), "width": width, "height": height}
    return {"png": png.getvalue(), "pdf": pdf.getvalue()}, image


def _page(report: Report, shown: Mapping[int, Mapping[str, Any]]) -> str:
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {"line": one_line, "prose": _prose}
    template = (files(__package__) / "page.html.jinja").read_text(encoding="utf-8")
    return environment.from_string(template).render(report=report, shown=lambda part: shown[id(part)])


def _prose(text: str) -> Markup:
    """For the report's own sentences, which set names in backticks."""
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(text))))
