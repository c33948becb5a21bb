"""`auto`, `track`, `mixed` and `thorough`, whose compositions depend on the model."""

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
    """`moments` in the network, `prototypes` on its features and `runs` on its answers, with no gradient.

    A table gets `moments` alone: its classes overlap, so their prototypes would drift together, and
    neighbouring rows share their errors, so they say little of each other. Your own head stays the
    baseline, and is only corrected. `feedback` waits for late labels.
    """
    return {"memories": _memories(facts), "source_free": True, "earlier": "track-v1"}


def mixed(facts: Facts) -> dict[str, Any]:
    """For classes that are known to arrive mixed: `track`, with every layer corrected and no caution."""
    usual = {each["name"]: each for each in _memories(facts)}
    inside = [{"name": "moments", "mixed": True}] if "moments" in usual or _has_own_head(facts) else []
    on_top = [usual["prototypes"] | {"cautious": False}] if "prototypes" in usual else []
    return {"memories": [*inside, *on_top, usual["feedback"]], "source_free": True}


def thorough(facts: Facts) -> dict[str, Any]:
    """`track`, with each picture answered in a mirror too. It is twice as slow, and not for characters."""
    # The views change the head's logits, so the prototypes must build on those.
    usual = [
        each | {"head": "correct"} if each["name"] == "prototypes" else each for each in _memories(facts)
    ]
    return {"memories": [{"name": "views"}, *usual], "source_free": True}


def track_v1(facts: Facts) -> dict[str, Any]:
    """`prototypes`, `guard` and `prior`: what `track` was, for configs that change one of these."""
    prototypes = _prototypes(facts)
    if holds_measurements(facts.inputs) and not _has_own_head(facts):
        prototypes |= {"geometry": "gaussian", "head": "average", "follow": "shift"}
    return {"memories": [prototypes, "guard", "prior"], "source_free": True}


def _memories(facts: Facts) -> list[dict[str, Any]]:
    if facts.estimator or holds_measurements(facts.inputs):
        return [{"name": "moments"} if facts.has_source else _prototypes(facts), {"name": "feedback"}]
    inside = [] if facts.inputs.kind in ("vectors", "tokens") else [{"name": "moments"}]
    return [
        *inside,
        _prototypes(facts) | {"wait": _has_own_head(facts), "gather": 16, "compact_above": 100},
        {"name": "feedback"},
        {"name": "runs"},
    ]


def _prototypes(facts: Facts) -> dict[str, Any]:
    return {"name": "prototypes", "head": "correct" if _has_own_head(facts) else "replace"}


def _has_own_head(facts: Facts) -> bool:
    return facts.trained == "none" or not facts.has_source
