"""An estimator that is named, and how a table in a file must be read for it."""

import zipfile
from collections.abc import Sequence
from datetime import date
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np

from ouda_core.inputs import frames
from ouda_core.inputs.classes import listing
from ouda_core.networks.estimator.codes import dropped, encoded
from ouda_core.networks.own.copying import call_factory
from ouda_core.support.errors import UserError

GAP_WORDS = ("NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "None", "null", "NULL")
"""pandas reads these as gaps, so most models were fitted on NaN in their place."""
_TYPES = ((bool | np.bool_, "boolean"), (Real, "number"), (date, "date"), (str, "text"))


def is_skops(name: str) -> bool:
    return name.lower().endswith(".skops")


def named_estimator(name: str, *, allow_code: bool) -> Any:
    """From a skops file, or from the factory `package.module:function`."""
    if is_skops(name):
        return _from_skops(Path(name).expanduser(), allow_code)
    if ":" not in name:
        raise UserError(
            f"estimator: `{name}` is neither a .skops file nor a factory. For a pickle or a booster's own "
            "file, write a function that loads it, and give `package.module:function`"
        )
    return call_factory(name)


def _from_skops(file: Path, allow_code: bool) -> Any:
    try:
        import skops.io
    except ImportError:
        raise UserError(f"Reading {file} needs the library skops. Install it.") from None
    if not file.is_file():
        raise UserError(f"{file}: there is no such file. Say where the estimator is with `estimator=FILE`")
    try:
        untrusted = skops.io.get_untrusted_types(file=file)
        if allow_code or not untrusted:
            return skops.io.load(file, trusted=untrusted)
    except (zipfile.BadZipFile, ImportError, AttributeError, KeyError, TypeError, ValueError) as error:
        raise UserError(f"{file} cannot be read by skops: {type(error).__name__}: {error}") from error
    raise UserError(
        f"{file} names code that skops does not vouch for: {listing(untrusted)}. "
        "If you trust the file, add --allow-code"
    )


def declared_types(model: Any, names: Sequence[str] | None) -> dict[str, str]:
    """Of the columns that it uses. Only its encoders tell that one is text."""
    unused = set(dropped(model, names)) if names else set()
    texts = {at for at, known in encoded(model, names or ()) if any(isinstance(x, str) for x in known or ())}
    used = [(place, name) for place, name in enumerate(names or ()) if place not in unused]
    return {name: "text" if place in texts else "any" for place, name in used}


def source_types(
    model: Any, names: Sequence[str] | None, batches: Sequence[Any]
) -> tuple[dict[str, str], list[str]]:
    """The types that the source shows too, and those of `GAP_WORDS` that it holds as text."""
    types, words = declared_types(model, names), set[str]()
    for rows in filter(frames.is_frame, batches):
        for place, name in enumerate(frames.column_names(rows)):
            if types.get(name) in ("any", "text"):
                values = frames.column(rows, place).to_list()
                shown = (
                    kind for each in values for of, kind in _TYPES if isinstance(each, of) and each == each
                )
                types[name] = next(shown, "any") if types[name] == "any" else "text"
                words.update(each for each in values if isinstance(each, str) and each in GAP_WORDS)
    return types, sorted(words)
