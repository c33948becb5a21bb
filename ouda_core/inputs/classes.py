"""Which of the source's classes each class of a target is."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence

from ouda_core.support.errors import UserError

_PART = re.compile(r"(part|trunk|chunk|shard|batch|split|day|cam|camera|run|seq|video)\d+|\d{4}_\d\d_\d\d")


def listing(names: Sequence[str], most: int = 12) -> str:
    shown = ", ".join(f"`{name}`" for name in names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most} more"


def distinct(names: Sequence[str], positions: Sequence[int] | None = None) -> tuple[str, ...]:
    """Classes that share a name, as ImageNet's two cranes do, get their position in the head after it."""
    counts = Counter(names)
    numbered = zip(names, range(len(names)) if positions is None else positions, strict=True)
    return tuple(name if counts[name] == 1 else f"{name} ({position})" for name, position in numbered)


def match_classes(
    names: Sequence[str], classes: Sequence[str], what: str, *, skip_unknown: bool
) -> dict[str, str]:
    """Map each of `names` to one of the source's `classes`. With `skip_unknown`, some may be left out."""
    exact = set(classes)
    alike = defaultdict(list)
    for name in classes:
        alike[loosely(name)].append(name)
    fits = {name: [name] if name in exact else alike[loosely(name)] for name in names}
    claims = Counter(fit for fitting in fits.values() for fit in fitting)
    unclear = [name for name in names if name not in exact and fits[name]]
    unclear = [name for name in unclear if len(fits[name]) > 1 or claims[fits[name][0]] > 1]
    if unclear:
        key = loosely(unclear[0])
        raise UserError(
            f"{what}: cannot tell how its classes {listing([n for n in names if loosely(n) == key])} match "
            f"the source's {listing(alike[key])}. Spell each as the source does."
        )
    matches = {name: fitting[0] for name, fitting in fits.items() if fitting}
    unknown = [name for name in names if name not in matches]
    if not matches:
        raise UserError(
            f"{what} shares no class with the source. It has {listing(names)}; the source has "
            f"{listing(classes)}. Classes are matched by name, never by position: name them alike on both "
            "sides (folder names, a label column, or `classes` in an .npz). If its folders are not classes, "
            "give the dataset `labelled: false`."
        )
    if unknown and _shifted(names, classes):
        # Skipping the odd class out would score every other class against its neighbour.
        raise UserError(
            f"{what} has the labels {names[0]} to {names[-1]}, but the source has {classes[0]} to "
            f"{classes[-1]}. One side seems to count from 0 and the other from 1: number them alike."
        )
    if unknown and not skip_unknown:
        unmatched = [name for name in classes if name not in claims]
        raise UserError(
            f"{what} has classes that the source lacks: {listing(unknown)}. "
            + (f"Only the source has {listing(unmatched)}. " if unmatched else "")
            + "Rename them, or leave their samples out with `unknown_classes: skip`."
        )
    return matches


def are_parts(folders: Sequence[str], classes: Sequence[str], *, skip_unknown: bool) -> bool:
    """Whether a target's folders only split it up: none is a class, and the names or the user say so."""
    if not set(map(loosely, folders)).isdisjoint(map(loosely, classes)):
        return False
    return skip_unknown or all(_PART.fullmatch(loosely(name)) for name in folders)


def lookalikes(classes: Sequence[str]) -> list[str]:
    """The classes whose name differs from another's only in spelling."""
    counts = Counter(map(loosely, classes))
    return [name for name in classes if counts[loosely(name)] > 1]


def loosely(name: str) -> str:
    """Forget case, blanks, underscores and hyphens, but keep apart numbers such as -1 and 1."""
    name = unicodedata.normalize("NFKC", name).casefold().strip()
    if number := re.fullmatch(r"([+-]?\d{1,18})(\.0*)?", name):
        return str(int(number[1]))
    return re.sub(r"[\s_-]+", lambda gap: "_" if _between_digits(gap) else "", name)


def _between_digits(gap: re.Match[str]) -> bool:
    return gap.string[: gap.start()][-1:].isdigit() and gap.string[gap.end() :][:1].isdigit()


def _shifted(names: Sequence[str], classes: Sequence[str]) -> bool:
    from_zero, from_one = ({str(start + n) for n in range(len(classes))} for start in (0, 1))
    sides = ({loosely(name) for name in names}, {loosely(name) for name in classes})
    return sides in ((from_zero, from_one), (from_one, from_zero))
