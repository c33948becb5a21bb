"""What cannot work is refused before the source model trains."""

import numpy as np
import pytest
from PIL import Image

from ouda_core import UserError
from ouda_core.fitting import training


@pytest.fixture(autouse=True)
def _no_training(monkeypatch, tmp_path):
    monkeypatch.setenv("OUDA_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(training, "_train", lambda *_: pytest.fail("it trained"))


def test_a_truncated_image_in_the_target(run, images, tmp_path):
    (folder := tmp_path / "frames").mkdir()
    for name in ("a", "b"):
        Image.fromarray(np.random.default_rng(0).integers(256, size=(8, 8), dtype=np.uint8)).save(
            folder / f"{name}.png"
        )
    (folder / "b.png").write_bytes((folder / "b.png").read_bytes()[:70])
    with pytest.raises(UserError, match=r"b\.png"):
        run(images | {"target": str(folder)})


def test_batch_statistics_with_no_batch_norm(run, vectors):
    with pytest.raises(UserError, match="no batch norm"):
        run(vectors, "method=bn", "backbone.embedding=linear")


def test_a_monitor_named_twice(run, vectors):
    with pytest.raises(UserError, match="monitor"):
        run(vectors | {"monitor": ["swd", "swd"]})
