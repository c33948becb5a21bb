"""A table's columns, put back as the source measured them."""

from copy import copy
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ouda_core import Answer, Embedded, Layer, Memory, Model, Notice
from ouda_plugins.memories.parts.pieces import in_pieces

_NAMED = 5


class Columns(Memory):
    """Applies `model.drift.correction`: maps for the columns at fault, and a range for each clock."""

    class Options(Memory.Options):
        full: bool = False
        """Correct in full once the alarm sounds, even where the rows become no more like the source's."""

    options: Options
    draws = False
    always = leaves_weights = True
    stream_options = ("weight", "full")

    def setup(self, model: Model) -> None:
        self.named_clocks, self.correcting = 0, False
        self._traced: dict[str, Tensor] | None = None

    def exportable(self, model: Model) -> Memory:
        """Tensors that are made while a graph is traced can lose their numbers."""
        twin = copy(self)
        if found := model.drift and model.drift.correction:
            twin._traced = _tensors(found, model.device, torch.float32)
        return twin

    def correct_layer(self, model: Model, layer: Layer, values: Tensor, track: bool) -> Tensor:
        if layer.name or not (found := model.drift and model.drift.correction):
            return values
        maps, corrected = self._traced or _tensors(found, values.device, values.dtype), values.clone()
        if len(found.clocks):
            corrected[:, maps["clocks"]] = values[:, maps["clocks"]].clamp(*maps["ranges"])
        if len(found.places):
            inputs, outputs, strengths = maps["inputs"], maps["outputs"], maps["strengths"]
            old = values[:, maps["places"]]
            new = in_pieces(partial(_mapped, inputs=inputs, outputs=outputs), old)
            if not self.options.full:
                new = strengths * new + (1 - strengths) * old
            new = torch.where((old[..., None] == maps["kept"]).any(2), old, new)
            if track:
                new[: -found.since] = old[: -found.since]
            corrected[:, maps["places"]] = new
        return corrected

    def observe(self, model: Model, target: Embedded, answer: Answer) -> Notice | None:
        if not (model.drift and model.layers):
            return None
        found, names = model.drift.correction, model.layers[0].columns
        self.correcting &= model.drift.alarm
        if found and len(found.clocks) > self.named_clocks:
            self.named_clocks = len(found.clocks)
            return Notice(
                f"clocks or counters are held within the source's range: {_listed(names, found.clocks)}"
            )
        if found and len(found.places) and not self.correcting:
            self.correcting = True
            return Notice(
                f"the measuring has changed, so columns are corrected: {_listed(names, found.places)}"
            )
        return None


def _tensors(correction: Any, device: torch.device, floats: torch.dtype) -> dict[str, Tensor]:
    return {
        name: torch.tensor(each, dtype=floats if each.dtype.kind == "f" else None, device=device)
        for name, each in correction._asdict().items()
        if isinstance(each, np.ndarray)
    }


def _mapped(values: Tensor, inputs: Tensor, outputs: Tensor) -> Tensor:
    """Straight between each column's knots, and level beyond them. ONNX has no `searchsorted`."""
    values = values.clamp(inputs[:, 0], inputs[:, -1]).T
    below = (values[..., None] >= inputs[:, None, 1:-1]).sum(2)
    low, high = inputs.gather(1, below), inputs.gather(1, below + 1)
    share = (values - low) / torch.where(high > low, high - low, 1)
    first, last = outputs.gather(1, below), outputs.gather(1, below + 1)
    return (first + share * (last - first)).minimum(last).T


def _listed(names: tuple[str, ...], places: np.ndarray) -> str:
    more = f" and {len(places) - _NAMED} more" * (len(places) > _NAMED)
    return ", ".join(f"`{names[place]}`" for place in places[:_NAMED]) + more
