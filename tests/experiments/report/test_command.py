import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import safetensors.numpy

PAGE = (Path(__file__).parents[3] / "docs/reports.md").read_text(encoding="utf-8")


def test_a_second_report_drops_its_own_stale_files_and_keeps_the_users(sweep, ouda):
    waiting = sweep.plan("t", "m")
    assert ouda("report", sweep.path)[0] == 0
    out = sweep.path / "report"
    assert (out / "unfinished.csv").exists()
    (out / "notes.md").write_text("mine")
    shutil.rmtree(waiting)
    sweep.trials.clear()
    sweep.add("t", "m", last=61.26)
    status, printed = ouda("report", sweep.path)
    assert status == 0
    assert re.search(r"source only +50\.0 +–\s+m +61\.3 +\+11\.3", printed)
    assert not (out / "unfinished.csv").exists()
    assert (out / "notes.md").read_text() == "mine"
    links = re.findall(r'(?:href|src)="(?!#|data:)([^"]*)"', (out / "index.html").read_text(encoding="utf-8"))
    assert set(links) == {file.name for file in out.iterdir()} - {"index.html", "notes.md", ".files.json"}


def test_a_page_of_the_users_is_not_overwritten(sweep, ouda):
    sweep.plan("t", "m")
    (sweep.path / "report").mkdir()
    (sweep.path / "report/index.html").write_text("mine")
    status, printed = ouda("report", sweep.path)
    assert (status, (sweep.path / "report/index.html").read_text()) == (2, "mine")
    assert "move it" in printed


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("other.txt", "", "has no result.json or sweep.json"),
        ("steps.jsonl", "", "has not finished"),
        ("result.json", "{", "cannot be read"),
        ("result.json", '{"format": 1}', "it has no `method`"),
        ("result.json", '{"format": 2}', "upgrade"),
        ("sweep.json", "[]", "cannot be read"),
        ("sweep.json", '{"format": 1, "trials": [{}]}', "trials.0.folder"),
        ("sweep.json", '{"format": 1, "trials": []}', "lists no trials"),
        ("sweep.json", '{"format": 2}', "upgrade"),
    ],
)
def test_a_folder_that_cannot_be_reported_is_refused(tmp_path, ouda, name, text, message):
    (tmp_path / name).write_text(text)
    status, printed = ouda("report", tmp_path)
    assert status == 2
    assert message in printed
    assert not (tmp_path / "report").exists()


@pytest.mark.parametrize("name", ["steps.jsonl", "details.safetensors"])
def test_a_cut_file_is_named(full_run, tmp_path, ouda, name):
    copy = shutil.copytree(full_run, tmp_path / "copy")
    (copy / name).write_bytes((copy / name).read_bytes()[:100])
    status, printed = ouda("report", copy)
    assert status == 2
    assert f"{name} cannot be read" in printed


def test_the_manual_names_everything_that_a_run_stores(full_run):
    steps = [json.loads(line) for line in (full_run / "steps.jsonl").read_text().splitlines()]
    result = json.loads((full_run / "result.json").read_text())
    tensors = safetensors.numpy.load_file(full_run / "details.safetensors")
    keys = {*result, *result["timings"], *result["visits"][0], *steps[-1], *steps[-1]["estimates"]}
    keys |= {re.sub(r"\d+", "N", key) for key in tensors}
    keys |= {file.name for file in full_run.iterdir() if not file.name.startswith(".")}
    assert {key for key in keys if f"`{key}`" not in PAGE} == set()


@pytest.mark.slow
def test_the_manuals_command_writes_the_files_that_it_lists_and_imports_no_torch(full_run, tmp_path):
    (words,) = [line.split()[1:] for line in PAGE.splitlines() if line.startswith("ouda report")]
    shutil.copytree(full_run, tmp_path / words[-1])
    script = (
        "import sys\nfrom ouda_core.cli import app\n"
        "app(sys.argv[1:], standalone_mode=False)\nassert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script, *words], cwd=tmp_path, check=True)
    section = PAGE.split("## The report of a run")[1].split("\n## ")[0]
    listed = re.findall(r"`([a-z-]+)`", "".join(re.findall(r"^\|[^|]*", section, re.MULTILINE)))
    written = {file.stem for file in (tmp_path / words[-1] / "report").iterdir()}
    assert set(listed) == written - {"index", ".files"}
