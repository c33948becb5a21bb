"""The feature cache: never stale, shared between processes, listed and cleared."""

import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import torch

from ouda_core import UserError, run
from ouda_core.trunk.cache import OutputStore


@pytest.fixture
def embedded(own_code, made, monkeypatch, tmp_path):
    """Runs a frozen network over 24 source images and 21 frames, and says how many it had to embed."""
    monkeypatch.setenv("OUDA_CACHE", str(tmp_path / "cache"))
    shutil.copytree(made / "frames", "frames")
    torch.save(own_code["for_images"]().state_dict(), "w.pt")
    backbone = {
        "name": "module",
        "factory": "mine:for_images",
        "weights": "w.pt",
        "preprocessing": {"size": [8, 8]},
    }
    config = {"source": str(made / "day"), "target": "frames", "backbone": backbone, "method": "source-only"}
    return lambda *overrides: run(config, *overrides, out="run", overwrite=True)["embedded"]


def test_only_what_has_changed_is_embedded_again(embedded, own_code):
    from PIL import Image

    assert embedded() == 45
    Path("frames/frame_1.png").rename("frames/renamed.png")
    assert embedded() == 0
    Image.new("RGB", (12, 12)).save("frames/frame_0.png")
    assert embedded() == 1
    assert embedded("backbone.preprocessing.mean=[0.5]") == 45
    torch.save(own_code["for_images"]().state_dict(), "w.pt")
    assert embedded() == 45


def test_an_edited_forward_gets_no_stale_features(own_code, made, rows):
    torch.save(own_code["Net"]().state_dict(), "w.pt")
    backbone = {"name": "module", "factory": "mine:Net", "weights": "w.pt"}
    config = {"source": str(made / "source.npz"), "target": str(made / "target.npz"), "backbone": backbone}
    run(config, "method=source-only", out="a")
    Path("mine.py").write_text(Path("mine.py").read_text().replace("hidden(vectors)", "hidden(-vectors)"))
    del sys.modules["mine"]
    run(config, "method=source-only", out="b")
    assert rows("a/predictions.csv") != rows("b/predictions.csv")


def test_a_run_keeps_what_it_embedded_before_a_truncated_image(embedded):
    whole = (bad := Path("frames/frame_19.png")).read_bytes()
    bad.write_bytes(whole[:60])
    with pytest.raises(UserError, match=r"frame_19\.png"):
        embedded()
    bad.write_bytes(whole)
    assert embedded() == 21 - 16


def test_the_cache_is_listed_and_cleared_and_nothing_else_is_touched(embedded, fit, cli):
    embedded()
    fit()
    (mine := Path("cache/models/mine.safetensors")).touch()
    listed = cli("cache", "list").out
    assert all(word in listed for word in ("features", "source model", "2 entries"))
    assert "Removed 2 entries" in cli("cache", "clear").out
    assert "0 entries" in cli("cache", "list").out
    assert mine.exists()
    assert embedded() == 45


def fill(folder, numbers):
    digests = [int(number).to_bytes(16) for number in numbers]
    values = torch.tensor(numbers)[:, None].expand(-1, 3)
    mapped, places, computed = OutputStore(folder, (3,)).fill(digests, lambda rows: values[rows], "")
    assert np.array_equal(mapped[places], values)
    return computed


def test_writers_that_share_a_store_embed_each_sample_once(tmp_path):
    # Each store locks through a file handle of its own, as another process would.
    with ThreadPoolExecutor(4) as pool:
        counts = pool.map(lambda start: fill(tmp_path, np.arange(start, start + 400)), [0, 100, 200, 300])
    assert sum(counts) == 700


@pytest.mark.parametrize("torn", ["rows", "index"])
def test_a_torn_write_costs_one_row(tmp_path, torn):
    fill(tmp_path, np.arange(20))
    (tmp_path / torn).write_bytes((tmp_path / torn).read_bytes()[:-5])
    assert fill(tmp_path, np.arange(30)) == 11
