"""The default backbone follows the data."""

from typing import Any

from ouda_core import Facts
from ouda_plugins.backbones.pretrained import SMALL_IMAGE

# With tens of thousands of columns the regression fits the source already, and each step is slow.
_WIDE_ITERATIONS = 100


def choose(facts: Facts) -> str | dict[str, Any]:
    """`features` for vectors, `cnn` for images of up to 64 pixels a side, else a pretrained ResNet-50.

    On a table, `features` starts from a logistic regression. Smoothed labels would teach the hidden layer to
    undo it, and stronger decay keeps that layer small where the regression suffices.
    """
    if facts.inputs.holds_measurements:
        start = {"name": "features", "logistic": True, "label_smoothing": 0, "weight_decay": 0.01}
        return start | (
            {"iterations": _WIDE_ITERATIONS} if facts.inputs.shape[0] > facts.inputs.WIDEST else {}
        )
    if facts.inputs.kind == "vectors":
        return "features"
    return "cnn" if max(facts.inputs.shape[1:]) <= SMALL_IMAGE else "timm"
