"""`auto`, `track`, `mixed`, `thorough` and `video`, whose compositions depend on the model."""

from typing import Any

from ouda_core import Facts


def choose(facts: Facts) -> str:
    """`tune` for an image network that was trained whole on the source; otherwise `track`.

    Features learnt from the source alone have to move, and augmentation shows them where to. Features
    of a pretrained trunk already separate the classes, and following them is cheaper and safer.
    """
    return "tune" if facts.augments and facts.trained == "all" else "track"


def track(facts: Facts) -> dict[str, Any]:
    """Corrections of the input, inside the network and on its features, with no gradient, under the alarm.

    Pictures get `spectrum`, any network `covariances` and `prototypes`, and batch norm `moments`. A table
    gets `columns` alone: its classes overlap, so their prototypes would drift together. So would those of
    a signal, whose channels get `levels`. With no source there is no alarm, and only `moments` can tell a
    drift. Your own head stays the baseline, and is only corrected. `feedback` waits for late labels.
    """
    when = "drift" if facts.has_source else "always"
    return {"memories": _memories(facts), "source_free": True, "when": when}


def mixed(facts: Facts) -> dict[str, Any]:
    """For classes that are known to arrive mixed: `track`, with every layer corrected and no caution."""
    usual = {each["name"]: each for each in _memories(facts)}
    if "columns" in usual:
        return {"memories": [usual["columns"] | {"full": True}, usual["feedback"]], "source_free": True}
    inside = [{"name": "moments", "mixed": True}] if "moments" in usual or _has_own_head(facts) else []
    careless = {"spectrum": {"trust": 0}, "covariances": {"trust": 0, "margin": 0}}
    early = [usual[name] | options for name, options in careless.items() if name in usual]
    on_top = _following(facts) | {"cautious": False}
    return {"memories": [*inside, on_top, *early, usual["feedback"]], "source_free": True}


def thorough(facts: Facts) -> dict[str, Any]:
    """`track`, with each picture answered in a mirror too. It is twice as slow, and not for characters."""
    # The views change the head's logits, so the prototypes must build on those.
    usual = [
        each | {"head": "correct"} if each["name"] == "prototypes" else each for each in _memories(facts)
    ]
    return track(facts) | {"memories": [{"name": "views"}, *usual]}


def video(facts: Facts) -> dict[str, Any]:
    """`track`, with each answer leaning on its neighbours'. A single odd frame is then often overruled."""
    return track(facts) | {"memories": [*_memories(facts), {"name": "runs"}]}


def _memories(facts: Facts) -> list[dict[str, Any]]:
    if _is_table(facts):
        return [{"name": "columns"}] * facts.has_source + [{"name": "feedback"}]
    inside = [] if facts.inputs.kind in ("vectors", "tokens") else [{"name": "moments"}]
    if not facts.has_source:
        return [*inside, {"name": "feedback"}]
    if len(facts.inputs.shape) == 2 and 2 * min(facts.inputs.shape) <= max(facts.inputs.shape):
        return [{"name": "levels"}, *inside, {"name": "feedback"}]
    if facts.inputs.kind != "images" or len(facts.inputs.shape) != 3:
        return [*inside, _following(facts), {"name": "feedback"}]
    restoring = [{"name": "spectrum"}] * (facts.inputs.shape[0] in (1, 3))
    if facts.estimator:
        return [*restoring, {"name": "feedback"}]
    return [*inside, _following(facts), *restoring, {"name": "covariances"}, {"name": "feedback"}]


def _is_table(facts: Facts) -> bool:
    return (facts.estimator and facts.inputs.kind == "vectors") or facts.inputs.holds_measurements


def _following(facts: Facts) -> dict[str, Any]:
    waits = _has_own_head(facts) and facts.inputs.kind not in ("vectors", "tokens")
    return _prototypes(facts) | {"wait": waits, "rehearse": True, "gather": 16, "compact_above": 100}


def _prototypes(facts: Facts) -> dict[str, Any]:
    return {"name": "prototypes", "head": "correct" if _has_own_head(facts) else "replace"}


def _has_own_head(facts: Facts) -> bool:
    return facts.trained == "none" or not facts.has_source
