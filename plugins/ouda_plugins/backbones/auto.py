"""The default backbone follows the data."""

from ouda_core import Facts
from ouda_plugins.backbones.pretrained import SMALL_IMAGE


def choose(facts: Facts) -> str:
    """`features` for vectors, `cnn` for images of up to 64 pixels a side, else a pretrained ResNet-50."""
    if facts.inputs.kind == "vectors":
        return "features"
    return "cnn" if max(facts.inputs.shape[1:]) <= SMALL_IMAGE else "timm"
