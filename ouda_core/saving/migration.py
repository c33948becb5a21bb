"""The content of an older model file, brought up to today's format in memory."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from ouda_core.config.migration import rename_prior
from ouda_core.interfaces.state import under, within

Migration = Callable[[dict[str, Any], dict[str, Tensor]], None]
"""Changes a file's description and its tensors in place."""

_DEFAULTS = {"auto", "track", "tune", "thorough"}


def migrate(description: dict[str, Any], tensors: dict[str, Tensor]) -> None:
    for since, migration in _MIGRATIONS:
        if description["format"] < since:
            migration(description, tensors)


def _take(prefix: str, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    return {key: tensors.pop(f"{prefix}.{key}") for key in within(prefix, tensors)}


def _prior_to_runs(description: dict[str, Any], tensors: dict[str, Tensor]) -> None:
    rename_prior(description["extra"].get("identity", {}).get("method"))
    for position in rename_prior(description["method"]):
        for belief in (f"memories.{position}.belief", f"memories.{position}.earlier"):
            fitted = _take(f"fitted.{belief}", tensors)
            live = fitted | _take(f"live.{belief}", tensors)
            tensors |= under(f"fitted.{belief}", _as_runs(fitted)) | under(f"live.{belief}", _as_runs(live))
            description["unchanged"] = [key for key in description["unchanged"] if not key.startswith(belief)]


def _as_runs(belief: dict[str, Tensor]) -> dict[str, Tensor]:
    """The test is the same, but `prior` held its sum within ±10. Its last predictor was that of runs,
    and the others' credit goes to its second, a moving average."""
    credit = belief["credit"].float()
    return {
        "counts": belief["counts"].float(),
        "recent": belief["recent"].float(),
        "cusum:number": belief["evidence:number"] + 10,
        "forecasts": belief["predictors"][[-1, 1]].float(),
        "credit": torch.stack([credit[-1], credit[:-1].sum()]),
    }


def _default_waits(description: dict[str, Any], tensors: dict[str, Tensor]) -> None:
    """The default now waits for the alarm, where the file can sound one, and does not smooth its answers.

    The state of `runs` stays among the tensors, for a job that is resumed with the method it began with.
    """
    if isinstance(begun := description["extra"].get("identity", {}).get("method"), dict):
        begun["when"] = "always"
    method = description["method"]
    if set(description["method_names"]) & _DEFAULTS and not description.get("origins"):
        method["when"] = "drift" if within("gauge", tensors) else "always"
        if [(each["name"], each.get("shares")) for each in method["memories"][-1:]] == [("runs", "even")]:
            method["memories"].pop()
        # With no alarm, or with no layers that are corrected first, they did harm to a user's own head.
        has_layers = any(key.endswith("baseline.centre") and each.numel() for key, each in tensors.items())
        for each in method["memories"]:
            if each.get("head") == "correct" and not (has_layers and method["when"] == "drift"):
                each["follow"] = "nothing"


def _keep_reach(description: dict[str, Any], tensors: dict[str, Tensor]) -> None:
    """A compiler hid the batch norms, if `moments` has a gain for none of them."""
    columns = int(description["inputs"]["kind"] == "vectors")
    hid = any("._orig_mod." in key for key in tensors) and any(
        key.endswith(".gains") and value.numel() == columns for key, value in tensors.items()
    )
    description["reach"] = "columns" if hid else "plain"


def split_watch(state: dict[str, Tensor], prefix: str = "") -> None:
    """Format 2 and its `state_dict` held all that was known of the stream under one name."""
    if not (watch := _take(f"{prefix}watch", state)):
        return
    samples, fallback, rounds = watch["counts"]
    parts = under("pending", within("pending", watch)) | {
        "drift.recent": watch["input"],
        "changes.samples": samples,
        "changes.recent": watch["changed"],
        "scores.counts": watch["comparison"],
        "fallback.on": fallback.bool(),
        "fallback.rounds": rounds,
        "fallback.capital": watch["capital"],
    }
    state |= {prefix + key: value for key, value in parts.items()}


_MIGRATIONS: list[tuple[int, Migration]] = [
    (3, _prior_to_runs),
    (3, _default_waits),
    (3, _keep_reach),
    (3, lambda _, tensors: split_watch(tensors, "live.")),
]
"""In the order in which they apply, each with the first format that has no need of it."""
