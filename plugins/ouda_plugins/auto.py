"""`auto`, and `track`, whose composition depends on the model."""

from typing import Any

from ouda_core import Facts
from ouda_plugins.backbones.features import holds_measurements


def choose(facts: Facts) -> str:
    """`tune` for an image network that was trained whole on the source; otherwise `track`.

    Features learnt from the source alone have to move, and augmentation shows them where to. Features
    of a pretrained trunk already separate the classes, and following them is cheaper and safer.
    """
    return "tune" if facts.augments and facts.trained == "all" else "track"


def track(facts: Facts) -> dict[str, Any]:
    """`prototypes`, `guard` and `prior`, with no gradient and no source data on the stream.

    The user's own head stays the baseline and is only corrected. On measurements, such as a table, the
    Gaussian prototypes are averaged with the head, which knows any boundary that is not linear.
    They follow only the shared shift there: classes overlap, so their own offsets would drift together.
    """
    prototypes: dict[str, Any] = {"name": "prototypes"}
    if facts.trained == "none" or not facts.has_source:
        prototypes |= {"head": "correct"}
    elif holds_measurements(facts.inputs):
        prototypes |= {"geometry": "gaussian", "head": "average", "follow": "shift"}
    return {"memories": [prototypes, "guard", "prior"], "source_free": True}
