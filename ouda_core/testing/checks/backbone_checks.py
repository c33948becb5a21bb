"""Checks on a backbone."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

import torch
from torch import Tensor

from ouda_core.fitting.training import training_cut
from ouda_core.interfaces.backbone import Backbone
from ouda_core.interfaces.dataset import InputSpec
from ouda_core.networks.network import Network
from ouda_core.support.errors import UserError
from ouda_core.support.isolation import RandomState, plain_mode
from ouda_core.testing.faults import Fault, described, explaining, first_difference, rebuilt, require, same
from ouda_core.testing.rig import CPU
from ouda_core.trunk.cut import check_cut, split

_USUAL_INPUTS = (InputSpec(kind="vectors", shape=(12,)), InputSpec(kind="images", shape=(3, 32, 32)))
_ROWS, _CLASSES = 5, 3
_PREPARING = "`prepare` must turn `example` into a float tensor with one row for each sample."


@dataclass(frozen=True)
class Task:
    """What a backbone is built for. It must take one of the inputs, and may refuse the others."""

    inputs: Sequence[InputSpec]
    classes: int

    @classmethod
    def of(cls, backbone: Backbone, inputs: InputSpec | None) -> "Task":
        if trained := rebuilt(backbone).trained_for(inputs):
            return cls([trained[0]], len(trained[1]))
        return cls([inputs] if inputs else _USUAL_INPUTS, _CLASSES)

    def build(self, backbone: Backbone, inputs: InputSpec, *, load_weights: bool = True) -> Network:
        with RandomState(0, CPU).active():
            network = backbone.build(inputs, self.classes, load_weights=load_weights)
        require(isinstance(network, Network), f"`build` returns {described(network)}. Return a `Network`.")
        network.as_module().eval()
        return network

    def networks(self, backbone: Backbone) -> Iterator[tuple[InputSpec, Network, Tensor]]:
        """For each input that the backbone takes, a calibrated network and a batch."""
        refusals = []
        for inputs in self.inputs:
            fresh = rebuilt(backbone)
            try:
                with explaining(f"On {inputs.kind}", "Refuse inputs that it cannot take with a `UserError`."):
                    network = self.build(fresh, inputs)
            except Fault as fault:
                if not isinstance(fault.__cause__, UserError):
                    raise
                refusals.append(str(fault.__cause__))
                continue
            with explaining("On its own `example`", _PREPARING):
                example = network.trial_batch(inputs)
            require(isinstance(example, Tensor), f"Its example becomes {described(example)}. {_PREPARING}")
            assert isinstance(example, Tensor)
            if network.example is None:
                batch = torch.randn(_ROWS, *example.shape[1:], generator=torch.Generator().manual_seed(0))
                source = 2 * batch + 1
            else:
                batch = source = example[torch.arange(_ROWS) % len(example)]
            with plain_mode(CPU):
                fresh.calibrate(network, iter([source]))
                fresh.warm_start(network, iter([(source, torch.arange(_ROWS) % self.classes)]))
            yield inputs, network, batch
        require(
            len(refusals) < len(self.inputs),
            "\n".join(["It refuses every input. Give the check its `inputs`.", *refusals]),
        )


def _logits(network: Network, batch: Tensor) -> Tensor:
    with plain_mode(CPU):
        return network.as_module()(batch.clone())


def gives_features_and_logits(backbone: Backbone, task: Task) -> None:
    for inputs, network, batch in task.networks(backbone):
        advice = "The parts run in turn: `body`, `last_stage`, `bottleneck`, `head`."
        with explaining(f"On a batch of shape {tuple(batch.shape)}", advice), plain_mode(CPU):
            features = network.bottleneck(network.last_stage(network.body(batch)))
            logits = network.head(features)
        require(features.ndim == 2, f"The features are {described(features)}. Flatten them before the head.")
        require(
            logits.shape == (_ROWS, task.classes) and logits.isfinite().all(),
            f"On {inputs.kind}, the head gives {described(logits)}. Give `classes` finite logits a row.",
        )


def prepares_its_batches(backbone: Backbone, task: Task) -> None:
    for _, network, _ in task.networks(backbone):
        if network.prepare is None:
            continue
        require(network.example is not None, "It has `prepare` but no `example`. Give a batch that it takes.")
        first, second = (network.prepare(network.example) for _ in range(2))
        require(first.is_floating_point(), f"`prepare` gives {described(first)}. {_PREPARING}")
        require(same(first, second), "`prepare` gives two results for one batch. Change nothing in it.")
        advice = "Raise a `UserError` that says what a batch is."
        with explaining("When `prepare` gets no batch", advice), suppress(UserError):
            raise Fault(
                f"`prepare` turns a bare `object()` into {described(network.prepare(object()))}. {advice}"
            )


def trains_where_it_says(backbone: Backbone, task: Task) -> None:
    cut = training_cut(backbone.options)
    for inputs, network, batch in task.networks(backbone):
        with explaining(f"With `train: {backbone.options.train}`", "Give `train` a default that it has."):
            check_cut(network, cut, "train")
        with plain_mode(CPU):
            trunk, model = split(network, cut, inputs, CPU)
        with torch.enable_grad():
            logits = model.embed(trunk(batch)).logits
            if logits.requires_grad:
                logits.sum().backward()
        for part in ("encoder", "head"):
            weights = [weight for name, weight in model.adapting().items() if name.startswith(part)]
            require(
                not weights or any(weight.grad is not None for weight in weights),
                f"No gradient reaches the {part}. Remove any `.detach()` or `no_grad` from the network.",
            )


def same_seed_same_weights(backbone: Backbone, task: Task) -> None:
    for (_, first, _), (_, second, _) in zip(task.networks(backbone), task.networks(backbone), strict=True):
        key = first_difference(first.as_module().state_dict(), second.as_module().state_dict())
        require(key is None, f"`{key}` differs between two builds. Draw from torch's global generator.")


def network_survives_saving(backbone: Backbone, task: Task) -> None:
    for inputs, network, batch in task.networks(backbone):
        with explaining("When saved weights fill it", "Build the same layers whatever `load_weights` is."):
            loaded = task.build(rebuilt(backbone), inputs, load_weights=False)
            loaded.as_module().load_state_dict(network.as_module().state_dict())
        require(
            same(_logits(network, batch), _logits(loaded, batch))
            and loaded.preprocessing == network.preprocessing,
            "A loaded network answers differently. Keep what `build` reads and `calibrate` measures in "
            "buffers, and let `preprocessing` follow from the options alone.",
        )


def answers_each_sample_on_its_own(backbone: Backbone, task: Task) -> None:
    for _, network, batch in task.networks(backbone):
        advice = "In eval mode, use no statistic of the batch and no random number."
        with explaining("On a batch of one", advice):
            alone = torch.cat([_logits(network, sample[None]) for sample in batch])
        together = _logits(network, batch)
        require(
            alone.shape == together.shape and (alone - together).abs().max() <= 1e-3 * together.abs().max(),
            f"A sample's logits depend on the rest of its batch, or differ between calls. {advice}",
        )


def parts_do_not_modify_their_input(backbone: Backbone, task: Task) -> None:
    for _, network, values in task.networks(backbone):
        for name, part in network.as_module().named_children():
            before = values.clone()
            with plain_mode(CPU):
                outputs = part(values)
            require(
                same(values, before),
                f"`{name}` changes its input, which may be cached. Start it with no `inplace=True` layer.",
            )
            values = outputs


def augment_gives_seeded_views(backbone: Backbone, task: Task) -> None:
    for _, network, batch in task.networks(backbone):
        if network.augment is None:
            continue
        before, views = batch.clone(), []
        for seed in (0, 0, 1):
            with RandomState(seed, CPU).active():
                views.append(network.augment(batch))
        require(same(batch, before), "`augment` changes its input. Work on a `.clone()` of it.")
        require(
            (views[0].shape, views[0].dtype) == (batch.shape, batch.dtype),
            f"`augment` turns {described(batch)} into {described(views[0])}. Keep the shape and the type.",
        )
        require(
            same(views[0], views[1]) and not same(views[0], views[2]),
            "The views of `augment` do not follow the seed. Draw from torch's global generator.",
        )
