"""A user's own module as a network."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ouda_core.inputs.frames import of_records
from ouda_core.inputs.prepare import Numbers, are_bytes, prepare_array
from ouda_core.interfaces.backbone import Preprocessing
from ouda_core.interfaces.dataset import InputSpec
from ouda_core.interfaces.state import within
from ouda_core.networks.batches import Intake, settled
from ouda_core.networks.network import Network, moved
from ouda_core.networks.own.body import NO_HEAD, Packing, UpToHead, run
from ouda_core.networks.own.copying import arguments_of, private_copy
from ouda_core.networks.own.fields import Fields, by_name
from ouda_core.networks.own.head import OWN_LAYER, TwoLogits, bare, kept_positions
from ouda_core.networks.own.module import make_probe, take_apart
from ouda_core.networks.own.tokens import Tokens
from ouda_core.networks.table import Inputs
from ouda_core.support.errors import UserError

NO_PREPROCESSING = (
    "the model was wrapped without `preprocessing`, so it takes only the float tensors that "
    "its module takes: to read raw pictures, wrap it with `preprocessing`"
)
_MIXES = (
    "The module's answer to a sample depends on the rest of its batch, as under batch norm "
    "without stored statistics. So does that of `predict`: give batches of mixed classes."
)
_HEADLESS = (
    "No linear layer gives the module's answer, so its own logits stand for the features. Its batch "
    "norm and its columns can be corrected, but what builds on the features has little to go by."
)
_ONE_OUTPUT = (
    "The module's one output is read as the logit of the second of two classes. "
    "If it is a regression's, ouda cannot adapt it."
)


@dataclass(kw_only=True)
class OwnNetwork(Network):
    """A batch of floats reaches it as it is, with no preprocessing."""

    body: UpToHead
    inputs: InputSpec
    classes: int

    def whole(self) -> AbstractContextManager[nn.Module]:
        """The module with its head back in place, to read or load its weights by their own names."""
        return self.body.holding(bare(self.head))

    def take(self, batch: Any, spec: InputSpec) -> Inputs:
        if self.prepare:
            return self.prepare(batch)
        batch = of_records(batch, spec.columns)
        intake = _OwnIntake(spec, self.preprocessing, self.inputs.shape)
        return intake(self._argument_in(batch) if isinstance(batch := by_name(batch), Mapping) else batch)

    def _argument_in(self, batch: Mapping[str, Any]) -> Any:
        """The entry that the module's `forward` names first, or else the only one that it could take."""
        name, *others = arguments_of(self.body.module)
        if refused := sorted(set(others).intersection(batch) - {"labels", "label"}):
            raise UserError(f"the batch has `{refused[0]}`, but the module was wrapped to take only `{name}`")
        if name in batch:
            return batch[name]
        layout = Fields.of(self.body.module, batch).layout
        if (
            len(
                fitting := [key for key, (shape, _) in layout.items() if len(shape) == len(self.inputs.shape)]
            )
            != 1
        ):
            raise UserError(f"the batch is a dict without `{name}`, which the module takes: give that tensor")
        return batch[fitting[0]]

    def columns(self, inputs: Any) -> Tensor | None:
        return super().columns(inputs) if self.inputs.kind == "vectors" else None

    def measurements(self, inputs: Any) -> np.ndarray | None:
        values = super().measurements(inputs)
        is_waveform = values is not None and values.ndim == 2 and self.inputs.kind == "images"
        return values[:, None] if values is not None and is_waveform else values

    def placed(self, inputs: Any, device: torch.device) -> Inputs:
        return moved(inputs, device)  # The copy that the module is handed has the layout that suits it.

    @property
    def mixes_samples(self) -> bool:
        return self.body.mixes_samples

    @property
    def doubles_lone_samples(self) -> bool:
        return self.body.doubles

    def require_size(self, samples: int) -> None:
        if samples == 1 and self.body.needs_company:
            raise UserError(
                "the module normalises by each batch's statistics, which leaves nothing of a batch of one: "
                "give two or more samples at once"
            )

    def require_traceable(self) -> None:
        if self.body.packing:
            raise UserError(
                "an ONNX file is written only for a model that takes one tensor of floats: use `save`"
            )
        if self.mixes_samples:
            raise UserError(
                "the module's answer to a sample depends on its batch, so it is not put into ONNX"
            )

    @property
    def notes(self) -> list[str]:
        found = {
            _MIXES: self.mixes_samples,
            _HEADLESS: self.body.head_name == NO_HEAD,
            _ONE_OUTPUT: isinstance(self.head, TwoLogits),
        }
        return [note for note, holds in found.items() if holds]

    def module_holding(self, weights: Mapping[str, Tensor], head: str) -> nn.Module:
        """Its module, given the weights of a network that was cut at this `head`."""
        named = {OWN_LAYER.sub(f"body.module.{head}.", key): value for key, value in weights.items()}
        with self.whole() as module:
            module.load_state_dict(within("body.module", named))
            return private_copy(module)

    def own_model(self) -> nn.Module:
        with self.whole() as module:
            return private_copy(module)

    def own_labels(self, classes: Sequence[str]) -> Sequence[Any]:
        return ()

    def weights(self) -> dict[str, Tensor]:
        with self.whole() as module:
            return module.state_dict()

    def recipe(self) -> dict[str, Any]:
        fields = self.body.packing if isinstance(self.body.packing, Fields) else None
        return {"head": self.body.head_name, "kept": kept_positions(self.head), "fields": fields}


@dataclass(frozen=True)
class _OwnIntake(Intake):
    shape: tuple[int, ...]
    """Of one input of the module."""

    def framing(self) -> Preprocessing:
        if self.preprocessing is None:  # Raw pictures would reach it in another form than it was trained on.
            raise UserError(NO_PREPROCESSING)
        return self.preprocessing

    def from_images(self, array: Numbers, *, whole: bool) -> Tensor:
        shape = self.shape
        floats = array.is_floating_point() if isinstance(array, Tensor) else array.dtype.kind == "f"
        # Sensors often count in whole numbers. Only bytes leave the scale in doubt.
        if not floats and (len(shape) == 3 or are_bytes(array)):
            return super().from_images(array, whole=whole)
        # A signal's first axis may be time, whose length may vary.
        if array.ndim != 1 + len(shape) or (len(shape) > 2 and array.shape[1] != shape[0]):
            wanted = " × ".join(map(str, shape))
            raise UserError(
                f"the module takes floats in a shape like N × {wanted}, but got {tuple(array.shape)}"
            )
        settled(array.reshape(len(array), -1))
        return prepare_array(array, None)


def _whole_numbers(module: nn.Module, shape: Sequence[int] | None) -> Packing | None:
    """For a module with embeddings that fails on floats, and answers whole numbers."""

    def answers(packing: Packing | None) -> bool:
        try:
            run(module, make_probe(module, shape, packing), packing)
        except Exception:
            return False
        return True

    tokens = Tokens.for_embeddings(module, shape)
    return tokens if tokens and not answers(None) and answers(tokens) else None


def around(
    module: nn.Module | str,
    head: str | None,
    shape: Sequence[int] | Fields | None,
    preprocessing: Preprocessing | None,
    kept: Sequence[int] | None,
) -> OwnNetwork:
    fields, shape = (shape, None) if isinstance(shape, Fields) else (None, shape)
    if preprocessing:
        shape = (preprocessing.channels, *preprocessing.size)
    with torch.random.fork_rng([]), torch.no_grad():
        copy = private_copy(module)
        packing = fields or Tokens.of(copy)
        packing = packing or _whole_numbers(copy, shape)
        probe = make_probe(copy, shape, packing)
        body, last, classes = take_apart(copy, head, probe, packing, kept)
    if packing:
        inputs = InputSpec(kind="fields" if fields else "tokens", shape=getattr(packing, "shape", None) or ())
    else:
        inputs = InputSpec(
            kind="vectors" if probe.ndim == 2 else "images",
            shape=probe.shape[1:],
            pixel_range=preprocessing.pixel_range if preprocessing else None,
        )
    return OwnNetwork(
        body=body,
        head=last,
        preprocessing=preprocessing,
        prepare=packing.pack if packing else None,
        example=packing.example() if packing else None,
        inputs=inputs,
        classes=classes,
    )
