"""The examples of docs/data.md, and the dataset that each bare path goes to."""

import re
import tomllib
from pathlib import Path
from pkgutil import resolve_name

import pytest

from ouda_core.config.plan import plan_run
from ouda_core.config.reading import open_config

PROJECT = Path(__file__).parents[2]
PAGE = (PROJECT / "docs/data.md").read_text(encoding="utf-8")
REGISTRY = tomllib.loads((PROJECT / "registry.toml").read_text(encoding="utf-8"))["dataset"]
DATASETS = {name: resolve_name(entry["target"]) for name, entry in REGISTRY.items()}


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        (".", None, ["folder"]),
        ("a.JPG", "", ["folder"]),
        ("a.npz", "", ["arrays"]),
        ("a.npy", "", ["arrays"]),
        ("a.txt", "", ["list"]),
        ("a.CSV", "path,class\na.jpg,3", ["list"]),
        ("a.tsv", "file\tf1\tf2\tlabel\na.jpg\t0.5\t0.25\t3", ["table"]),
        ("a.csv", "\0", ["table"]),
        ("a.parquet", "", ["table"]),
        ("a.txt", "1 2.jpg 3", ["list"]),
        ("a.txt", "1 2 3", ["table"]),
        ("a.dat", "1 1:2 2:3", ["libsvm"]),
        ("a1a.t", "1 1:2 2:3", ["libsvm"]),
        ("iris.scale", "1 1:2 2:3", ["libsvm"]),
        ("a.log", "1 2 3", []),
        ("a.dat", "some words", []),
        ("a.mat", "", ["arrays"]),
        ("a.xlsx", "", ["table"]),
        ("a.arff", "", ["table"]),
        ("a.pdf", "", []),
    ],
)
def test_one_dataset_recognises_each_path(tmp_path, name, text, expected):
    if text is not None:
        (tmp_path / name).write_text(text)
    assert [key for key, dataset in DATASETS.items() if dataset.recognises(tmp_path / name)] == expected


def test_the_page_names_every_dataset_and_option():
    for name, dataset in DATASETS.items():
        assert [word for word in (name, *dataset.Options.model_fields) if f"`{word}`" not in PAGE] == []


def test_the_examples_read(tree, monkeypatch, class_names):
    root = tree(
        *(
            f"office31/{domain}/images/{name}/1.jpg"
            for domain in ("amazon", "webcam")
            for name in ("mug", "pen")
        )
    )
    monkeypatch.chdir(root)
    (root / "webcam_list.txt").write_text("/data/webcam/images/mug/1.jpg 1\n/data/webcam/images/pen/1.jpg 0")
    (root / "january.csv").write_text("day,width,kind\nMon,1.5,pen\nTue,2.5,mug")
    (root / "june.csv").write_text("day;width;kind\nMon;1,5;mug\nTue;2,5;pen")
    (root / "january.dat").write_text("1.5 7 pen\n2.5 8 mug")
    (root / "june.dat").write_text("1.5 7\n2.5 8")
    (root / "june_labels.txt").write_text("mug\npen")
    examples = re.findall(r"```yaml\n(.*?)```", PAGE, re.S)
    assert len(examples) == 4
    for example in examples:
        (root / "example.yaml").write_text(example)
        (target,) = plan_run(open_config("example.yaml", [])).targets
        assert class_names(target.samples) == ["mug", "pen"]
