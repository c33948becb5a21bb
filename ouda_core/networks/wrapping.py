"""The network around a model that the caller holds, as the model and its source describe it."""

import math
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from ouda_core.inputs.classes import distinct, listing
from ouda_core.inputs.frames import column_names, is_frame
from ouda_core.inputs.held import Pair
from ouda_core.interfaces.backbone import Preprocessing
from ouda_core.interfaces.dataset import InputSpec
from ouda_core.networks.estimator.examining import examine
from ouda_core.networks.estimator.network import EstimatorNetwork
from ouda_core.networks.function import network as functions
from ouda_core.networks.function.pictures import are_pictures
from ouda_core.networks.network import Network
from ouda_core.networks.own.copying import arguments_of, config_of
from ouda_core.networks.own.fields import Fields, by_name
from ouda_core.networks.own.head import kept_positions
from ouda_core.networks.own.module import takes_waveforms
from ouda_core.networks.own.tokens import Tokens
from ouda_core.networks.untouched import named_columns
from ouda_core.support.errors import UserError

Classes = Sequence[str] | Mapping[int, str] | None


class Wrapping(NamedTuple):
    network: Network
    inputs: InputSpec
    classes: tuple[str, ...]
    source: Iterable[Pair] | None
    """All of the source's batches, including those that had to be looked at."""
    notes: list[str]


def wrapping_of(
    model: Any, source: Iterable[Pair] | None, classes: Classes, leave_alone: Any, **of_a_module: Any
) -> Wrapping:
    factory = of_a_module.pop("factory")
    if functions.is_function(model):
        first, source = _first_of(source)
        if first is None or are_pictures(first):
            if factory:
                raise UserError("factory: it is for a plain `torch.nn.Module`, or an estimator")
            found = _of_function(model, first, classes, **of_a_module)
            named_columns(leave_alone, found.inputs)
            return found._replace(source=source)
        model = functions.OfRows(functions.callable_of(model))
    if isinstance(model, nn.Module | str):
        found = _of_module(model, source, classes, **of_a_module)
        if named := named_columns(leave_alone, found.inputs):
            found.network.measured = sorted(set(range(found.inputs.shape[0])) - named)
        return found
    if given := [name for name, value in of_a_module.items() if value is not None]:
        raise UserError(f"{given[0]}: it is for a `torch.nn.Module`, not a {type(model).__name__}")
    source = None if source is None else list(source)
    inputs, reading, notes = examine(model, source, classes, leave_alone)
    names, renamed = _named(list(map(str, reading.labels)), classes, None)
    return Wrapping(EstimatorNetwork.of(model, inputs, reading), inputs, names, source, notes + renamed)


def _first_of(source: Iterable[Pair] | None) -> tuple[Any, Iterable[Pair] | None]:
    """Its first samples, and all of it still."""
    if source is None:
        return None, None
    first = next(source := iter(source))
    return first[0], chain([first], source)


def _of_function(model: Any, pictures: Any, classes: Classes, **told: Any) -> Wrapping:
    if isinstance(told["shape"], Mapping):
        raise UserError("shape: a function takes pictures, and no dict of them")
    kept = [_position(each) for each in classes] if isinstance(classes, Mapping) else None
    width = 0 if classes is None or kept else len(classes)
    network = functions.examine(model, pictures=pictures, kept=kept, width=width, **told)
    own = [str(each) for each in kept or range(network.classes)]
    names, notes = _named(list(network.names) if network.names and not kept else own, classes, kept)
    return Wrapping(network, network.inputs, names, None, notes)


def _of_module(
    module: nn.Module | str,
    source: Iterable[Pair] | None,
    classes: Classes,
    *,
    head: str | None,
    shape: Sequence[int] | Mapping[str, Sequence[int]] | None,
    preprocessing: Preprocessing | None,
) -> Wrapping:
    samples, source = _first_of(source)
    samples = by_name(samples)
    given = (
        Fields({name: (tuple(each), "float32") for name, each in shape.items()})
        if isinstance(shape, Mapping)
        else shape
    )
    around = partial(
        Network.around,
        module,
        head=head,
        preprocessing=preprocessing,
        kept=[_position(each) for each in classes] if isinstance(classes, Mapping) else None,
    )
    found = given or _shape_of_one(module, samples)
    try:
        network = around(shape=found)
    except UserError as error:
        if given or not isinstance(found, Fields) or set(found.layout) & set(arguments_of(module)):  # type: ignore[arg-type]
            raise
        # A module that names none of a dict's entries takes either the dict or its one large tensor.
        try:
            network = around(shape=max((shape for shape, _ in found.layout.values()), key=math.prod))
        except UserError:
            raise error from None
    is_table = network.inputs.kind == "vectors" and _are_records(found)
    if is_table and isinstance(samples, Mapping) and network.inputs.shape == (len(samples),):
        network.inputs = network.inputs.model_copy(update={"columns": tuple(map(str, samples))})
    elif is_frame(samples):
        network.inputs = network.inputs.model_copy(update={"columns": column_names(samples)})
    elif network.inputs.kind == "vectors" and takes_waveforms(
        network.body, torch.zeros(2, *network.inputs.shape)
    ):
        network.inputs = InputSpec(kind="images", shape=network.inputs.shape)
    kept = kept_positions(network.head)
    names, notes = _named(_own_names(module, network.classes, kept), classes, kept)
    return Wrapping(network, network.inputs, names, source, notes)


def _are_records(found: Sequence[int] | Fields) -> bool:
    """Whether each entry of the source's dicts is one number, and so a column."""
    return isinstance(found, Fields) and not any(shape for shape, _ in found.layout.values())


def _shape_of_one(module: nn.Module | str, samples: Any) -> Sequence[int] | Fields:
    if isinstance(samples, Mapping):
        if isinstance(module, str) or Tokens.of(module):
            return ()
        first, fields = arguments_of(module)[0], Fields.of(module, samples)
        if list(fields.layout) != [first] and fields.layout:
            return fields
        samples = samples.get(first)
    if isinstance(samples, tuple | list):
        return np.shape(samples[0]) if isinstance(samples[0], Tensor | np.ndarray | tuple | list) else ()
    return getattr(samples, "shape", ())[1:]


def _position(key: Any) -> int:
    if not str(key).isdecimal():
        raise UserError(
            f"classes: a mapping goes from positions in the head to names, but has the key {key!r}"
        )
    return int(key)


def _own_names(module: Any, count: int, kept: Sequence[int] | None) -> list[str]:
    """Those of a Hugging Face config, or numbers."""
    known = (isinstance(module, nn.Module) and config_of(module, "id2label")) or {}
    positions = kept or range(count)
    return (
        [str(known[each]) for each in positions]
        if set(positions) <= set(known)
        else list(map(str, range(count)))
    )


def _named(own: list[str], classes: Classes, kept: Sequence[int] | None) -> tuple[tuple[str, ...], list[str]]:
    given = own if classes is None else classes.values() if isinstance(classes, Mapping) else classes
    names = list(map(str, given))
    if len(names) != len(own):
        raise UserError(
            f"classes: give {len(own)} names, in the order of the model's answers. To limit a module's "
            "answers to some classes, give a mapping from their positions in the head to their names"
        )
    renamed = [name for name in distinct(names, kept) if name not in names]
    notes = [f"Classes of the same name are told apart by position: {listing(renamed)}."] if renamed else []
    return distinct(names, kept), notes
