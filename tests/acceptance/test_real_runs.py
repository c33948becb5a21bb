"""The main jobs at full size."""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

import ouda_core

pytestmark = pytest.mark.slow


def test_the_demo_gains_over_an_earnest_source_model(tmp_path):
    accuracy = ouda_core.run("demo", out=tmp_path)["accuracy"]
    assert accuracy["source_only"] > 60
    assert accuracy["last"] > accuracy["source_only"] + 5


def test_amazon_to_webcam_on_features(real_data, tmp_path):
    features = real_data / "office31-resnet50"
    config = {"source": str(features / "amazon.npz"), "target": str(features / "webcam.npz")}
    mcc, distilled, auto = (
        ouda_core.run(config, f"method={method}", out=tmp_path / method)
        for method in ("mcc", "mcc-sfd", "auto")
    )
    assert distilled["accuracy"]["last"] > distilled["accuracy"]["source_only"] + 4 > 84
    assert distilled["drift"]["source"] < mcc["drift"]["source"] / 2
    assert auto["accuracy"]["online"] > auto["accuracy"]["source_only"] + 2 > 84


def test_four_classes_of_dslr_to_webcam_from_the_jpegs(real_data, tmp_path):
    photos = tmp_path / "photos"
    for domain in ("dslr", "webcam"):
        for folder in sorted((real_data / "office31" / domain / "images").iterdir())[:4]:
            shutil.copytree(folder, photos / domain / folder.name)
    config = {"source": str(photos / "dslr"), "target": str(photos / "webcam")}
    first, second = (
        ouda_core.run(config, f"method={method}", out=tmp_path / method) for method in ("mcc-sfd", "auto")
    )
    assert min(*first["accuracy"].values(), *second["accuracy"].values()) > 96
    assert first["embedded"] > 150
    assert second["embedded"] == 0

    reference = np.load(real_data / "office31-resnet50" / "webcam.npz")
    rows = np.flatnonzero(reference["y"] < 4)[::15]
    files = [
        next((photos / "webcam").rglob("/".join(name.split("/")[-2:]))) for name in reference["files"][rows]
    ]
    adapter = ouda_core.Adapter.load(tmp_path / "auto" / "checkpoint.ouda")
    engine = adapter._session.engine
    own = engine.network.preprocessing
    assert (own.resize, own.interpolation) == (235, "bicubic")
    # As the reference features were prepared.
    engine.network.preprocessing = own.model_copy(update={"resize": 256, "interpolation": "bilinear"})
    features = engine.trunk(engine.prepare(files)).cpu()
    assert torch.cosine_similarity(features, torch.tensor(reference["x"][rows]).float()).min() > 0.999


def test_the_benchmark_of_auto_writes_its_table(real_data, tmp_path):
    benchmark = Path(__file__).parents[2] / "benchmarks" / "auto"
    command = [sys.executable, benchmark, real_data, tmp_path, "offset-late", "--seeds", "1"]
    subprocess.run(command, check=True)
    lines = (tmp_path / "table.md").read_text(encoding="utf-8").splitlines()
    rows = [line.strip("| ").split(" | ") for line in lines if "| auto | online" in line]
    gains = {row[0]: float(row[4]) - float(row[3]) for row in rows}
    assert gains["offset-late"] > 10
