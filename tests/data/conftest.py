import pytest
from PIL import Image

from ouda_core.inputs.matching import checked, conform, describe


@pytest.fixture
def tree(tmp_path):
    """Write small images under `tmp_path`, and return it."""

    def write(*names):
        for name in names:
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            Image.new("RGB", (6, 4), "red").save(tmp_path / name)
        return tmp_path

    return write


@pytest.fixture
def class_names():
    return lambda samples: [samples.classes[label] if label >= 0 else None for label in samples.labels]


@pytest.fixture
def fitted():
    """A target's samples, as the core makes them fit a source's."""

    def fit(source, target, skip_unknown=False):
        source, target = checked(source, "source"), checked(target, "target")
        return conform(target, describe(source), source.classes, "target", skip_unknown=skip_unknown)

    return fit
