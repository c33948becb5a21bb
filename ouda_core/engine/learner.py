"""Everything that changes on the stream: the model, the components and the optimiser."""

from collections.abc import Callable, Container, Iterable, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import cached_property
from itertools import chain
from operator import attrgetter

import torch
from torch import Tensor, nn

from ouda_core.config.method import Method
from ouda_core.engine.descent import Descent
from ouda_core.engine.draws import Draws
from ouda_core.engine.statistics import Statistics
from ouda_core.interfaces.batches import Answer, Embedded, Moment
from ouda_core.interfaces.method import REPORTED, Aligner, Memory, Part
from ouda_core.interfaces.model import Layer, Model
from ouda_core.interfaces.state import (
    Stateful,
    Values,
    as_tensors,
    moved,
    unchanging_keys,
    under,
    values_of,
    within,
)
from ouda_core.registry.catalogue import BUILT_IN
from ouda_core.trunk.cut import Cut, batch_norms


def cut_for(method: Method) -> Cut:
    settings = method.settings
    return Cut(settings.adapt or "none", settings.head == "train", settings.statistics != "source")


def _by_place(model: Model, parameters: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Under one name for each module that holds them. torch would not restore a module that has two."""
    values = {id(attrgetter(name)(model)): value for name, value in parameters.items()}
    return {
        name: values[id(weight)]
        for prefix, module in model.named_modules()
        for named in (module.named_parameters, module.named_buffers)
        for name, weight in named(prefix, recurse=False, remove_duplicate=False)
        if id(weight) in values
    }


class Learner:
    def __init__(self, model: Model, method: Method, seed: int) -> None:
        self.model = model
        self.method = method
        self.seed = seed
        self.draws = Draws(seed, model.device)
        self.waiting = method.waits_for_drift
        """Whether all is as it was fitted and stays so, but for the memories that are at work `always`."""
        self.aligners = [each.fresh() for each in method.aligners]
        self.memories = [each.fresh() for each in method.memories]
        kinds = {layer.kind for layer in model.layers}
        self.correcting = [
            each for each in self.memories if each.has("correct_layer") and kinds & {*each.places}
        ]
        self.learning = [each for each in self.memories if each.has("learn_from_labels")]
        self.weighing = [each for each in self.memories if each.has("weigh_samples")]
        self.replaying = [each for each in self.memories if each.has("replay_inputs")]
        self.writes_weights = not all(each.leaves_weights for each in self.memories)
        """Whether more of the model may change than what descends, and batch norm's statistics."""
        self.statistics = Statistics(
            batch_norms(model.encoder, cut_for(method)),
            method.settings.statistics or "source",
            method.settings.statistics_horizon,
        )
        self._components: dict[str, Aligner | Memory] = {
            **{f"aligners.{index}": each for index, each in enumerate(self.aligners)},
            **{f"memories.{index}": each for index, each in enumerate(self.memories)},
        }
        for component in self._components.values():
            with self.calling(component):
                component.setup(model)
            for value in vars(component).values():
                if isinstance(value, nn.Module):
                    value.to(model.device)

    def label(self, part: Part) -> str:
        parts = zip(self._components.values(), self.method.labels, strict=True)
        return next(label for each, label in parts if each is part)

    def owner(self, key: str) -> str | None:
        """The label of the part whose state has this key."""
        part = self._components.get(".".join(key.split(".")[:2]))
        return None if part is None else self.label(part)

    def calling(self, part: Part) -> AbstractContextManager[None]:
        """Around a hook, which then draws the part's own random numbers."""
        if part.draws is False:
            return nullcontext()
        return self.draws.of(self.label(part).removeprefix(BUILT_IN))

    def take_reported(self) -> dict[str, dict[str, float | Tensor]]:
        """The numbers that each part has reported since this was last asked."""
        parts = self._components.values()
        return {self.label(each): vars(each).pop(REPORTED) for each in parts if REPORTED in vars(each)}

    @cached_property
    def descent(self) -> Descent:
        extra = [weight for component in self._components.values() for weight in component.parameters()]
        return Descent(self.model, extra, self.method.settings.optimizer)

    @cached_property
    def unchanging(self) -> frozenset[str]:
        """The keys of `state` that the stream leaves alone."""
        keys = (unchanging_keys(each, f"{prefix}.") for prefix, each in self._components.items())
        return frozenset(chain.from_iterable(keys))

    def at_work(self, memories: Iterable[Memory]) -> list[Memory]:
        return [each for each in memories if each.always or not self.waiting]

    def correct_layer(self, layer: Layer, values: Tensor, *, track: bool) -> Tensor:
        for memory in self.at_work(self.correcting):
            if layer.kind not in memory.places:
                continue
            with self.calling(memory) if track else nullcontext():
                values = memory.correct_layer(self.model, layer, values, track)
        return values

    def embed(
        self, outputs: Tensor, parameters: Mapping[str, Tensor] | None, *, alone: bool, track: bool = False
    ) -> Embedded:
        """Target samples: each `alone`, or as a batch of the stream. `parameters` replace the model's."""
        stored = alone or self.waiting
        with nullcontext() if stored else self.statistics.of_target(len(outputs), track=track):
            if parameters is None:
                return self.model.embed(outputs)
            places = _by_place(self.model, parameters)
            return torch.func.functional_call(self.model, places, (outputs,), tie_weights=False)

    @torch.no_grad()
    def weighed(self, target: Embedded) -> Embedded:
        if not self.weighing:
            return target
        weights = [] if target.weights is None else [target.weights]
        for memory in self.weighing:
            with self.calling(memory):
                weights.append(memory.weigh_samples(self.model, target))
        return replace(target, weights=torch.stack(weights).prod(0))

    def refine(self, target: Embedded, moment: Moment, source_logits: Callable[[], Tensor]) -> list[Tensor]:
        """The head's logits, then the logits after each memory. The last is the answer."""
        logits = [target.logits]
        for memory in self.memories:
            answer = Answer(
                logits=logits[-1], received=logits[-1], moment=moment, source_logits=source_logits
            )
            logits.append(memory.refine(self.model, target, answer))
        return logits

    def state(self) -> dict[str, Tensor]:
        return dict(self.model.state_dict(prefix="model.", keep_vars=True)) | as_tensors(
            self._beside_the_model()
        )

    def changing(self, *, resting: bool = False) -> Values:
        """The part of the state that a step can change. In a `resting` one, the method waits throughout."""
        awake = [each for each in self.memories if each.always or each in self.learning] if resting else None
        found = {
            key: value for key, value in self._beside_the_model(awake).items() if key not in self.unchanging
        }
        if awake is None:
            moves = self.writes_weights or self.method.descends or self.method.settings.statistics != "source"
        else:
            moves = not all(each.leaves_weights for each in awake)
        if moves:
            found.update(self.model.state_dict(prefix="model.", keep_vars=True))
        return found

    def restore_changing(self, values: Values, *, resting: bool) -> None:
        now = self.changing(resting=resting)
        self.restore(
            {key: value for key, value in self.state().items() if key not in now} | as_tensors(values)
        )

    def _beside_the_model(self, only: Container[Part] | None = None) -> Values:
        found: Values = {}
        for prefix, component in self._components.items():
            if only is None or component in only:
                values_of(component, f"{prefix}.", found)
        if only is None:
            found.update(under("optimizer", self.descent.state()))
        return found

    @torch.no_grad()
    def restore(self, state: Mapping[str, Tensor], *, but: Container[Stateful | None] = ()) -> None:
        state = moved(state, self.model.device)
        for name, weight in self.model.named_parameters():
            new = state.get(f"model.{name}", weight)
            if not weight.requires_grad and new is not weight and not torch.equal(new, weight):
                weight.data = weight.data.clone()  # Forks may share the old numbers.
        self.model.load_state_dict(within("model", state))
        for prefix, component in self._components.items():
            if component not in but:
                component.restore(within(prefix, state))
        self.descent.restore(within("optimizer", state))
