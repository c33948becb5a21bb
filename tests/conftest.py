import os
from pathlib import Path

import pytest

# Parallel workers take a core each. This must be set before torch is imported.
if os.environ.get("PYTEST_XDIST_WORKER"):
    os.environ.setdefault("OMP_NUM_THREADS", "1")


@pytest.fixture(scope="session", autouse=True)
def _private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("OUDA_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def real_data():
    """The folder of real data sets that `OUDA_DATA` names."""
    if not os.environ.get("OUDA_DATA"):
        pytest.skip("OUDA_DATA is not set")
    return Path(os.environ["OUDA_DATA"]).resolve()
