"""A network and a method at work, with the fitted model kept beside them."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from copy import copy, deepcopy
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from torch import Tensor

from ouda_core.config.blueprint import Blueprint
from ouda_core.config.compatibility import cautions
from ouda_core.config.settings import Runtime
from ouda_core.engine import loop
from ouda_core.engine.arrival import Arrival
from ouda_core.engine.learner import Learner, cut_for
from ouda_core.engine.source import EmbeddedSource, Source
from ouda_core.engine.undo import Mark, copy_of, copy_of_changing, require_sound
from ouda_core.interfaces.batches import Answer, Embedded, Moment, Reference
from ouda_core.interfaces.method import Notice
from ouda_core.interfaces.model import Layer
from ouda_core.interfaces.state import moved
from ouda_core.networks.network import Network
from ouda_core.networks.table import Inputs
from ouda_core.support.errors import UserError
from ouda_core.support.hashing import fingerprint
from ouda_core.support.isolation import RandomState, choose_device, plain_mode
from ouda_core.support.turns import exclusive, turn_of
from ouda_core.trunk.cut import batch_norms, check_cut, lack_of_statistics, split
from ouda_core.trunk.habits import Habits
from ouda_core.trunk.layers import find_layers, norm_names, reaching
from ouda_core.trunk.trunk import Trunk

GIVE_SOURCE = "give the source (`--source`, or `source` in a config or in Python), or choose another method"


def check_network(network: Network, blueprint: Blueprint) -> None:
    """Refuse a method that asks for something that this network does not have."""
    check_cut(network, cut := cut_for(blueprint.method), "method.adapt")
    if cut.statistics and not blueprint.method.descends and not batch_norms(network.as_module(), cut):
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
        self.runtime = runtime
        self.device = device
        self.steps = 0
        self.source: Source | None = None
        """Held only for a method that draws source batches."""
        self.source_fingerprint: str | None = None
        self.class_counts: list[int] | None = None
        self.random = RandomState(blueprint.seed, device)
        with self.random.active(), _within_memory(blueprint):
            layers, model = split(
                network,
                cut_for(blueprint.method),
                blueprint.inputs,
                device,
                autocast=runtime.precision == "bfloat16",
                watch=(habits := Habits(network.as_module())),
            )
            self.trunk = Trunk(network, layers, device, runtime)
            if correcting := [each.component for each in blueprint.method.memories_with("correct_layer")]:
                trial = network.placed(network.trial_batch(blueprint.inputs), device)
                columns = network.column_names(blueprint.inputs) or ()
                places = {place for memory in correcting for place in memory.places}
                blocks = [name for memory in correcting for name in memory.blocks]
                found = find_layers(network, layers, trial, columns, places, blocks)
                model.layers = reaching(found, partial(self.trunk, trial))
            self.fitted = Learner(deepcopy(model), blueprint.method, blueprint.seed)
            self.live = Learner(model, blueprint.method, blueprint.seed)
        is_known = network.shows_its_habits and device.type == "cpu" and not runtime.compile
        self._draws = blueprint.method.draws or habits.draws or not is_known
        self._writes = habits.writes

    def turn(self) -> AbstractContextManager[None]:
        """Around a call. It waits for all others that may draw, or for forks if their layers keep values."""
        return exclusive() if self._draws else turn_of(self.trunk if self._writes else self)

    def _isolated(self, *, advance: bool = True) -> AbstractContextManager[None]:
        return self.random.active(advance=advance) if self._draws else plain_mode(self.device)

    @property
    def notes(self) -> list[str]:
        """What the user should know about the network and the method."""
        method = self.blueprint.method
        return cautions(method) + self.network.notes + self._idle_memories()

    def _idle_memories(self) -> list[str]:
        method, live = self.blueprint.method, self.live
        idle = [
            (chosen.name, memory.places)
            for chosen, memory in zip(method.memories, live.memories, strict=True)
            if memory.has("correct_layer") and memory not in live.correcting
        ]
        wants_norms = any("norm" in each.component.places for each in method.memories_with("correct_layer"))
        norms = norm_names(self.trunk.layers)
        if wants_norms and norms and not any(layer.kind == "norm" for layer in live.model.layers):
            return [f"method: no correction of the model's {norms} reaches the answers, so none is made."]
        if method.names and live.correcting:  # A named method has parts for several kinds of model.
            return []
        return [
            f"method: `{name}` has nothing to correct, since {self._lack_of(places)}."
            for name, places in idle
        ]

    def _lack_of(self, places: Sequence[str]) -> str:
        if "norm" not in places:
            return f"no {' or '.join(places)} was found before the layers that adapt"
        if not norm_names(self.network.as_module()):
            return "the model has neither batch norm nor columns of measurements"
        settings = self.blueprint.method.settings
        return (
            f"under `adapt: {settings.adapt}` and `statistics: {settings.statistics}`, "
            "no batch norm is left among the frozen layers"
        )

    def prepare(self, batch: object) -> Inputs:
        """Check and prepare a batch that a caller hands over."""
        with plain_mode(self.device):
            return self.network.take(batch, self.blueprint.inputs)

    def survey(self, inputs: Inputs, labels: Tensor) -> Tensor:
        """Show source samples to the memories that correct layers, and return the trunk's output."""
        model, done = self.live.model, [0] * len(self.live.model.layers)

        def visit(layer: Layer, values: Tensor) -> Tensor:
            start, done[layer.index] = done[layer.index], done[layer.index] + len(values)
            theirs = labels[start : done[layer.index]].to(self.device)
            for memory in self.live.correcting:
                if layer.kind in memory.places:
                    with self.live.calling(memory):
                        memory.survey_layer(model, layer, values, theirs)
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
            self.live.draws.begin("consolidate")
            for index, memory in enumerate(self.live.memories):
                if source is not None:
                    with self.live.calling(memory):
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

    def receive(
        self,
        inputs: Inputs | None,
        outputs: Tensor | None = None,
        *,
        source_classes: np.ndarray | None = None,
    ) -> Arrival:
        """A batch to step on or answer. The plain trunk's `outputs` and `source_classes` may be at hand."""
        return Arrival(self.trunk, inputs, outputs, self.network.augment, self._source_logits, source_classes)

    def _source_logits(self, batch: Arrival) -> Tensor:
        return self.answer(batch, fitted=True).logits

    def mark(self, *, for_step: bool = False) -> Mark:
        """The present state, for `undo`. With `for_step`, a step under the present `model.drift` follows."""
        live = self.live
        resting = for_step and live.waiting and not (live.model.drift and live.model.drift.alarm)
        with plain_mode(self.device):
            return Mark(
                copy_of_changing(live, resting=resting), copy(self.random), self.steps, live.waiting, resting
            )

    def undo(self, mark: Mark) -> None:
        with self._isolated(advance=False):
            self.live.restore_changing(mark.values, resting=mark.resting)
        self.random, self.steps, self.live.waiting = copy(mark.random), mark.steps, mark.waiting

    def step(self, batch: Arrival, mark: Mark | None = None) -> loop.Outcome:
        """Adapt to a batch and answer it. If that leaves numbers that are not finite, return to `mark`."""
        self.require_source()
        mark = mark or self.mark(for_step=True)
        try:
            with self._isolated(), self._trying(batch):
                news = self._begin_step()
                outcome = self._obey(loop.step(self.live, batch, self.source), batch)
                outcome.notices[:0] = [(None, notice) for notice in news]
                require_sound(self.live, mark)
        except loop.NotFiniteError as error:
            self.undo(mark)
            cause = self._traced_back(error, batch, mark) if isinstance(error, loop.DescentError) else error
            notice = Notice(f"{cause}, so the step was undone and its batch answered without adapting")
            return replace(self.preview(batch), notices=[(None, notice)], undone=True)
        self.steps += 1
        return outcome

    def _begin_step(self) -> list[Notice]:
        self.live.draws.begin("step", self.steps)
        return self._heed_the_alarm()

    def _traced_back(self, error: Exception, batch: Arrival, mark: Mark) -> Exception:
        """Only a step that has failed pays for a look at each part's gradient."""
        try:
            with self._isolated(advance=False):
                self._begin_step()
                loop.search_descent(self.live, batch, self.source)
        except loop.NotFiniteError as cause:
            return cause
        finally:
            self.undo(mark)
        return error

    def _heed_the_alarm(self) -> list[Notice]:
        """Nothing that was learnt from a drift outlasts it."""
        live = self.live
        alarm = live.model.drift is not None and live.model.drift.alarm
        if not live.method.waits_for_drift or live.waiting != alarm:
            return []
        live.waiting = not alarm
        if alarm:
            return [Notice("the input is no longer like the source's, so the model adapts")]
        live.restore(self.fitted.state(), but=live.at_work(live.memories))
        return [Notice("the input is like the source's again, so the model is back as it was fitted")]

    def _obey(self, outcome: loop.Outcome, batch: Arrival) -> loop.Outcome:
        for memory, notice in outcome.notices:
            if notice.reset:
                self.live.restore(self.fitted.state(), but=[memory])
                return replace(outcome, logits=batch.source_logits())
        return outcome

    def remember(self, outcome: loop.Outcome, batch: Arrival) -> list[Tensor]:
        """What each memory that learns will need of the samples when their labels come."""
        live = self.live
        if not live.learning:
            return []
        answer = partial(Answer, logits=outcome.chain[-1], moment="after", source_logits=batch.source_logits)
        with self._isolated(advance=False):
            return [
                memory.keep_for_labels(live.model, outcome.target, answer(received=received)).detach()
                for memory, received in zip(live.memories, outcome.chain, strict=False)
                if memory in live.learning
            ]

    def learn(self, remembered: Sequence[Tensor], labels: Tensor, mark: Mark | None = None) -> list[str]:
        """Hand late labels to the memories, and return what they say. `mark` is as for `step`."""
        live, messages, mark = self.live, [], mark or self.mark()
        try:
            with self._isolated():
                for memory, rows in zip(live.learning, remembered, strict=True):
                    # Labels may come several times between two steps.
                    live.draws.begin("learn", self.steps, fingerprint(None, {"rows": rows}))
                    with live.calling(memory):
                        notice = memory.learn_from_labels(
                            live.model, rows.to(self.device), labels.to(self.device)
                        )
                    if notice:
                        messages.append(notice.message)
                        if notice.reset:
                            live.restore(self.fitted.state(), but=[memory])
                require_sound(live, mark)
        except loop.NotFiniteError as error:
            self.undo(mark)
            return [f"{error}, so the labels scored the answers but taught nothing"]
        return messages

    def preview(self, batch: Arrival) -> loop.Outcome:
        """Answer a batch of the stream before adapting to it. Changes nothing."""
        return self._answer(self.live, batch, "before")

    def answer(self, batch: Arrival, *, fitted: bool = False) -> loop.Outcome:
        """Answer each sample on its own, by the live or the fitted composition. Changes nothing."""
        return self._answer(self.fitted if fitted else self.live, batch, "predict")

    def _answer(self, learner: Learner, batch: Arrival, moment: Moment) -> loop.Outcome:
        with self._isolated(advance=False), self._trying(batch):
            outputs = batch.outputs(None if learner is self.fitted else learner)
            # Forks share the fitted model, and a memory may lend it other weights for a moment.
            with turn_of(learner):
                target = batch.embed(learner, outputs, alone=moment == "predict")
                # The fitted composition cannot ask for its own answer.
                source_logits = (lambda: target.logits) if learner is self.fitted else batch.source_logits
                chain = learner.refine(target, moment, source_logits)
        if chain[-1].softmax(1).sum().isnan():
            raise UserError("the model's answer is not finite: the batch's values may be far too large")
        return loop.Outcome(target, chain[-1], chain)

    @contextmanager
    def _trying(self, batch: Arrival) -> Iterator[None]:
        """Some networks take any size of image or length of text, so only trying tells."""
        if batch.inputs is not None:
            self.network.require_size(len(batch.inputs))
        try:
            yield
        except (UserError, torch.OutOfMemoryError):
            raise
        except (RuntimeError, AssertionError, IndexError, ValueError) as error:
            if not isinstance(batch.inputs, Tensor):
                raise
            usual, shape = self.network.trial_batch(self.blueprint.inputs), tuple(batch.inputs.shape[1:])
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

    def source_features(self, batch: Arrival) -> Tensor:
        with self._isolated(advance=False), self._trying(batch):
            return self.embed(batch.outputs(), fitted=True).features

    def sample_recall(self, target: Embedded) -> Reference | None:
        """What a memory would recall for this target. Changes nothing."""
        if not self.blueprint.method.memories_with("recall"):
            return None
        with self._isolated(advance=False):
            before = copy_of(self.live.state())
            self.live.draws.begin("recall", self.steps)
            reference = loop.recalled(self.live, target)
            self.live.restore(before)
        return reference

    def reset(self) -> None:
        """Return to the model as fitted."""
        with self._isolated(advance=False):
            self.live.restore(self.fitted.state())
        self.random, self.steps, self.live.waiting = self._stream_random(), 0, self.fitted.waiting

    def state(self) -> dict[str, Tensor]:
        """All that changes on the stream. The tensors are the live ones."""
        with plain_mode(self.device):
            numbers = {"steps": torch.tensor(self.steps), "waiting": torch.tensor(self.live.waiting)}
            return self.live.state() | self.random.state() | numbers

    def restore(self, state: Mapping[str, Tensor]) -> None:
        with self._isolated(advance=False):
            self.live.restore(state)
            self.random.restore(state)
        self.steps, self.live.waiting = int(state["steps"]), bool(state.get("waiting", False))
