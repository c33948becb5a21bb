import subprocess
import sys
from importlib import invalidate_caches

import numpy as np
import pytest

from ouda_core.cli import main


@pytest.fixture
def ouda(capsys):
    """Run a command in this process, and return its exit status and all that it printed."""

    def run(*words):
        with pytest.raises(SystemExit) as stop:
            main(list(map(str, words)))
        return stop.value.code, "".join(capsys.readouterr())

    return run


@pytest.fixture
def workplace(tmp_path, monkeypatch):
    """An empty working folder with `site` on the path. What is imported from it is forgotten afterwards."""
    (tmp_path / "site").mkdir()
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path / "site")
    yield tmp_path
    for name, module in list(sys.modules.items()):
        if str(getattr(module, "__dict__", {}).get("__file__")).startswith(str(tmp_path)):
            del sys.modules[name]


@pytest.fixture
def pip_install(workplace):
    def install(*folders):
        options = ["--quiet", "--no-index", "--no-build-isolation", "--target", workplace / "site"]
        subprocess.run([sys.executable, "-m", "pip", "install", *options, *folders], check=True)
        invalidate_caches()

    return install


@pytest.fixture
def vectors(workplace):
    """Overrides for a run of three steps that takes no time."""
    labels = np.arange(30) % 3
    np.savez("data.npz", x=np.random.default_rng(0).normal(size=(30, 6)) + labels[:, None], y=labels)
    data = ["source=data.npz", "target=data.npz", "stream.batch_size=10"]
    return [*data, "backbone.iterations=20", "backbone.bottleneck=8", "method.iterations=2"]
