"""The columns that the user has named to be left alone."""

from collections.abc import Iterable
from numbers import Integral
from typing import Any

from ouda_core.inputs.classes import listing
from ouda_core.interfaces.dataset import InputSpec
from ouda_core.support.errors import UserError


def named_columns(leave_alone: Any, inputs: InputSpec) -> set[int]:
    """Their positions. A number is a position, unless a frame's column has it for a name."""
    listed = isinstance(leave_alone, Iterable) and not isinstance(leave_alone, str)
    position = {name: place for place, name in enumerate(inputs.columns or ())}
    width, places = inputs.shape[0] if inputs.kind == "vectors" else 0, set()
    for each in leave_alone if listed else [leave_alone] * (leave_alone is not None):
        if str(each) in position:
            places.add(position[str(each)])
        elif isinstance(each, Integral) and not isinstance(each, bool) and -width <= int(each) < width:
            places.add(int(each) % width)
        elif not width:
            raise UserError("leave_alone: it names columns, but the model is not known to take a table")
        else:
            names = f", or one of {listing(list(position))}" if position else ""
            raise UserError(
                f"leave_alone: the model has no column {each!r}. Give a position from 0 to {width - 1}{names}"
            )
    return places
