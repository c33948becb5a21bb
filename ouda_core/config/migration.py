"""A method that an older ouda wrote out in full, in today's names."""

from typing import Any


def rename_prior(method: Any) -> list[int]:
    """Turn each stored `prior` into `runs`, in place, and return their positions.

    A stored part has all its options, which tells it from a plugin's that has the same name.
    """
    memories = method.get("memories") if isinstance(method, dict) else None
    positions = []
    for position, part in enumerate(memories if isinstance(memories, list) else ()):
        if isinstance(part, dict) and part.keys() == {"name", "weight", "shares"} and part["name"] == "prior":
            part["name"] = "runs"
            positions.append(position)
    return positions
