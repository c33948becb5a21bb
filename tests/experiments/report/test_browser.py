import html
import json
import os
import re
import shutil
import subprocess

import pytest

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = [pytest.mark.slow, pytest.mark.skipif(not CHROMIUM, reason="Chromium is not installed")]

# Headless windows cannot be as narrow as a phone, and a frame can.
FRAME = """<!doctype html><iframe src="index.html" style="width: 400px; height: 800px; border: 0"></iframe>
<script>onload = () => {
  const page = frames[0].document;
  document.body.textContent = JSON.stringify({
    window: frames[0].innerWidth,
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    images: [...page.images].map(image => image.naturalWidth),
    cells: [...page.querySelectorAll("td")].map(cell => cell.textContent),
  });
}</script>"""


def measure(report, profile):
    (report / "frame.html").write_text(FRAME)
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking"
    flags += " disable-component-update disable-sync allow-file-access-from-files dump-dom"
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        flags += " no-sandbox"
    command = [CHROMIUM, *(f"--{flag}" for flag in flags.split()), f"--user-data-dir={profile}"]
    command.append((report / "frame.html").as_uri())
    dom = subprocess.run(command, capture_output=True, encoding="utf-8", check=True, timeout=120).stdout
    return json.loads(html.unescape(re.search("<body>(.*)</body>", dom, re.DOTALL)[1]))


def check(folder, ouda, profile, names):
    assert ouda("report", folder)[0] == 0
    seen = measure(folder / "report", profile)
    assert (seen["window"], seen["overflow"]) == (400, 0)
    assert len(seen["images"]) == len(list(folder.glob("report/*.png"))) > 0
    assert all(seen["images"])
    assert set(names) <= set(seen["cells"])


def test_a_run_with_65_classes_on_a_narrow_window(make_run, ouda, awkward, tmp_path):
    classes = [*awkward, "W" * 120, *(f"household_thing_{number}" for number in range(59))]
    check(make_run("snapshots=[0, 99]", classes=classes), ouda, tmp_path / "profile", classes)


def test_a_sweep_with_long_names_on_a_narrow_window(sweep, ouda, awkward, tmp_path):
    methods = [*awkward, "W" * 120]
    for method in methods:
        sweep.add("T" * 120, method, last=60)
    check(sweep.path, ouda, tmp_path / "profile", methods)
