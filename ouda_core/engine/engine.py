"""A network and a method at work: each step a transaction, with the fitted model kept beside it."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor

from ouda_core.config.blueprint import Blueprint
from ouda_core.config.compatibility import cautions
from ouda_core.config.settings import Runtime
from ouda_core.engine import loop
from ouda_core.engine.arrival import Arrival
from ouda_core.engine.learner import Learner, cut_for
from ouda_core.engine.source import EmbeddedSource, Source
from ouda_core.engine.undo import all_or_nothing, copy_of
from ouda_core.inputs.table import Inputs
from ouda_core.interfaces.backbone import Network, OwnNetwork
from ouda_core.interfaces.batches import Answer, Embedded, Moment, Reference
from ouda_core.interfaces.method import Notice
from ouda_core.interfaces.model import Layer
from ouda_core.interfaces.state import moved, under, within
from ouda_core.monitoring.watch import Watch
from ouda_core.support.errors import UserError
from ouda_core.support.isolation import RandomState, choose_device, plain_mode
from ouda_core.trunk.cut import as_module, batch_norms, check_cut, example_input, lack_of_statistics, split
from ouda_core.trunk.layers import find_layers
from ouda_core.trunk.trunk import Trunk

GIVE_SOURCE = "give the source (`--source`, or `source` in a config or in Python), or choose another method"


def check_network(network: Network, blueprint: Blueprint) -> None:
    """Refuse a method that asks for something that this network does not have."""
    check_cut(network, cut := cut_for(blueprint.method), "method.adapt")
    if cut.statistics and not blueprint.method.descends and not batch_norms(as_module(network), cut):
        raise UserError(f"method.statistics: {lack_of_statistics(network, cut)}, so nothing would adapt")
    if blueprint.method.descends and blueprint.method.views and network.augment is None:
        raise UserError(f"method: it needs augmented views, but `{blueprint.backbone.name}` makes none")


@contextmanager
def _within_memory(blueprint: Blueprint) -> Iterator[None]:
    """What some memories keep grows with the square of the width."""
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        if not isinstance(error, MemoryError | torch.OutOfMemoryError) and "allocate" not in str(error):
            raise
        raise UserError(
            f"method: `{blueprint.method.label}` needs more memory than there is for this model, on "
            f"inputs of shape {blueprint.inputs.shape}: choose another method, or give fewer columns"
        ) from error


class Engine:
    """A network, cut for a method, as it was fitted and as it has adapted since."""

    def __init__(self, blueprint: Blueprint, network: Network, runtime: Runtime) -> None:
        check_network(network, blueprint)
        device = choose_device(runtime.device)
        self.blueprint = blueprint
        self.network = network
        self.device = device
        self.steps = 0
        self.source: Source | None = None
        """Held only for a method that draws source batches."""
        self.source_fingerprint: str | None = None
        self.class_counts: list[int] | None = None
        self.watch = Watch()
        self.random = RandomState(blueprint.seed, device)
        with self.random.active(), _within_memory(blueprint):
            layers, model = split(
                network,
                cut_for(blueprint.method),
                blueprint.inputs,
                device,
                autocast=runtime.precision == "bfloat16",
            )
            self.trunk = Trunk(layers, network.preprocessing, device, runtime)
            if blueprint.method.memories_with("correct_layer"):
                model.layers = find_layers(layers, example_input(network, blueprint.inputs).to(device))
            self.fitted = Learner(deepcopy(model), blueprint.method)
            self.live = Learner(model, blueprint.method)

    @property
    def notes(self) -> list[str]:
        """What the user should know about the network and the method."""
        notes = cautions(self.blueprint.method)
        if isinstance(self.network, OwnNetwork) and self.network.body.mixes_samples:
            notes.append(
                "The module's answer to a sample depends on the rest of its batch, as under batch norm "
                "without stored statistics. So does that of `predict`: give batches of mixed classes."
            )
        return notes

    def survey(self, inputs: Inputs, labels: Tensor) -> Tensor:
        """Show source samples to the memories that correct layers, and return the trunk's output."""
        model, done = self.live.model, [0] * len(self.live.model.layers)

        def visit(layer: Layer, values: Tensor) -> Tensor:
            start, done[layer.index] = done[layer.index], done[layer.index] + len(values)
            for memory in self.live.correcting:
                memory.survey_layer(model, layer, values, labels[start : done[layer.index]].to(self.device))
            return values

        with self.random.active():
            return self.trunk(inputs, model.layers, visit)

    def take_shares(self, counts: list[int] | None) -> None:
        """Tell the components how many source samples each class had."""
        self.class_counts = counts
        if counts:
            with plain_mode(self.device):
                # Jeffreys' half a sample for each class, so that none is impossible.
                smoothed = torch.tensor(counts, device=self.device) + 0.5
                for learner in (self.live, self.fitted):
                    learner.model.shares = smoothed / smoothed.sum()

    def consolidate(
        self, source: Source | None, kept: Mapping[int, Mapping[str, Tensor]] | None = None
    ) -> None:
        """Finish fitting: each memory takes what it needs, and the result is what `reset` returns to.

        Without a source, `kept` has the state that memories, by position, took from it earlier.
        """
        method = self.blueprint.method
        if source is not None:
            self.take_shares(source.labels.bincount(minlength=len(self.blueprint.classes)).tolist())
        with self.random.active(), _within_memory(self.blueprint):
            for index, memory in enumerate(self.live.memories):
                if source is not None:
                    memory.consolidate(self.live.model, EmbeddedSource(source, self.live.model))
                elif kept and index in kept:
                    memory.restore(moved(kept[index], self.device))
                elif memory.has("consolidate") and memory.needs_consolidation:
                    name = method.memories[index].name
                    raise UserError(f"`{name}` must see the labelled source once: {GIVE_SOURCE}")
        self.source = source if method.uses_source else None
        self.source_fingerprint = source.fingerprint if source else None
        with self.random.active(advance=False):
            self.fitted.restore(self.live.state())
        self.random = self._stream_random()

    def _stream_random(self) -> RandomState:
        return RandomState(self.blueprint.seed + 2**32, self.device)

    def require_source(self) -> None:
        if self.blueprint.method.uses_source and self.source is None:
            raise UserError(
                f"`{self.blueprint.method.label}` draws source batches as it adapts: {GIVE_SOURCE}"
            )

    @property
    def needs_inputs(self) -> bool:
        """Whether a step needs more of a batch than the plain trunk's output."""
        return self.blueprint.method.needs_inputs or bool(self.live.correcting)

    def receive(self, inputs: Inputs | None, outputs: Tensor | None = None) -> Arrival:
        """A batch to step on or to answer. `outputs` are the plain trunk's, if they are at hand."""
        lone = inputs is not None and len(inputs) == 1
        if lone and isinstance(self.network, OwnNetwork) and self.network.body.needs_company:
            raise UserError(
                "the module normalises by each batch's statistics, which leaves nothing of a batch of one: "
                "give two or more samples at once"
            )
        return Arrival(
            self.trunk,
            inputs,
            outputs,
            self.network.augment,
            lambda each: self.answer(each, fitted=True).logits,
        )

    def step(self, batch: Arrival, *, with_source: bool = False) -> loop.Outcome:
        """Adapt to a batch and answer it, if asked by the source model too. A failure changes nothing."""
        self.require_source()
        try:
            with self.random.active(), all_or_nothing(self.live), self._trying(batch):
                outcome = self._obey(loop.step(self.live, batch, self.source))
                if with_source:
                    batch.source_logits()
        except loop.NotFiniteError as error:
            if with_source:
                batch.source_logits()
            notice = Notice(f"{error}, so the step was undone and its batch answered without adapting")
            return replace(self.preview(batch), notices=[(None, notice)])
        self.steps += 1
        return outcome

    def _obey(self, outcome: loop.Outcome) -> loop.Outcome:
        for memory, notice in outcome.notices:
            if notice.reset:
                self.live.restore(self.fitted.state(), but=memory)
                return replace(outcome, logits=outcome.source_logits())
        return outcome

    def remember(self, outcome: loop.Outcome) -> list[Tensor]:
        """What each memory that learns will need of the samples when their labels come."""
        live = self.live
        if not live.learning:
            return []
        answer = partial(
            Answer, logits=outcome.chain[-1], moment="after", source_logits=outcome.source_logits
        )
        with self.random.active(advance=False):
            return [
                memory.keep_for_labels(live.model, outcome.target, answer(received=received)).detach()
                for memory, received in zip(live.memories, outcome.chain, strict=False)
                if memory in live.learning
            ]

    def learn(self, remembered: Sequence[Tensor], labels: Tensor) -> list[str]:
        """Hand late labels to the memories, and return what they say. A failure changes nothing."""
        live, messages = self.live, []
        try:
            with self.random.active(), all_or_nothing(live):
                for memory, rows in zip(live.learning, remembered, strict=True):
                    if notice := memory.learn_from_labels(
                        live.model, rows.to(self.device), labels.to(self.device)
                    ):
                        messages.append(notice.message)
                        if notice.reset:
                            live.restore(self.fitted.state(), but=memory)
        except loop.NotFiniteError as error:
            return [f"{error}, so the labels scored the answers but taught nothing"]
        return messages

    def preview(self, batch: Arrival) -> loop.Outcome:
        """Answer a batch of the stream before adapting to it. Changes nothing."""
        return self._answer(self.live, batch, "before")

    def answer(self, batch: Arrival, *, fitted: bool = False) -> loop.Outcome:
        """Answer each sample on its own, by the live or the fitted composition. Changes nothing."""
        return self._answer(self.fitted if fitted else self.live, batch, "predict")

    def _answer(self, learner: Learner, batch: Arrival, moment: Moment) -> loop.Outcome:
        with self.random.active(advance=False), self._trying(batch):
            outputs = batch.outputs(None if learner is self.fitted else learner)
            target = batch.embed(learner, outputs, alone=moment == "predict")
            # The fitted composition cannot ask for its own answer.
            source_logits = (lambda: target.logits) if learner is self.fitted else batch.source_logits
            chain = learner.refine(target, moment, source_logits)
        if chain[-1].softmax(1).sum().isnan():
            raise UserError("the model's answer is not finite: the batch's values may be far too large")
        return loop.Outcome(target, chain[-1], chain, batch.source_logits)

    @contextmanager
    def _trying(self, batch: Arrival) -> Iterator[None]:
        """Some networks take any size of image or length of text, so only trying tells."""
        try:
            yield
        except (UserError, torch.OutOfMemoryError):
            raise
        except (RuntimeError, AssertionError, IndexError, ValueError) as error:
            if not isinstance(batch.inputs, Tensor):
                raise
            usual, shape = example_input(self.network, self.blueprint.inputs), tuple(batch.inputs.shape[1:])
            if not isinstance(usual, Tensor) or shape == usual.shape[1:]:
                raise
            if self.blueprint.inputs.kind == "tokens":
                cause = f"fails on texts of {shape[-1]} tokens; if that is too long, truncate them"
            else:
                cause = f"takes inputs of shape {tuple(usual.shape[1:])}, and fails on {shape}"
            raise UserError(f"the model {cause}: {error}") from error

    def embed(self, outputs: Tensor, *, fitted: bool = False) -> Embedded:
        with plain_mode(self.device):
            return (self.fitted if fitted else self.live).model.embed(outputs)

    def sample_recall(self, target: Embedded) -> Reference | None:
        """What a memory would recall for this target. Changes nothing."""
        if not self.blueprint.method.memories_with("recall"):
            return None
        with self.random.active(advance=False):
            before = copy_of(self.live.state())
            reference = loop.recalled(self.live, target)
            self.live.restore(before)
        return reference

    def reset(self, *, keep_watch: bool = False) -> None:
        """Return to the model as fitted. A job keeps its record of the stream."""
        with self.random.active(advance=False):
            self.live.restore(self.fitted.state())
        self.random, self.steps = self._stream_random(), 0
        if not keep_watch:
            self.watch.restore({})

    def state(self) -> dict[str, Tensor]:
        """All that changes on the stream. The tensors are the live ones."""
        with plain_mode(self.device):
            watched = under("watch", self.watch.state())
            return self.live.state() | self.random.state() | watched | {"steps": torch.tensor(self.steps)}

    def restore(self, state: Mapping[str, Tensor]) -> None:
        with self.random.active(advance=False):
            self.live.restore(state)
            self.random.restore(state)
        self.watch.restore(within("watch", state))
        self.steps = int(state["steps"])
