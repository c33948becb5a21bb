"""Everything that changes on the stream: the model, the components and the optimiser."""

from collections.abc import Callable, Mapping
from contextlib import nullcontext
from dataclasses import replace
from functools import cached_property
from itertools import chain

import torch
from torch import Tensor, nn

from ouda_core.config.method import Method
from ouda_core.engine.descent import Descent
from ouda_core.engine.statistics import Statistics
from ouda_core.interfaces.batches import Answer, Embedded, Moment
from ouda_core.interfaces.method import Aligner, Memory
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
from ouda_core.trunk.cut import Cut, batch_norms


def cut_for(method: Method) -> Cut:
    settings = method.settings
    return Cut(settings.adapt or "none", settings.head == "train", settings.statistics != "source")


def _by_place(model: Model, parameters: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Under one name for each module that holds them. torch would not restore a module that has two."""
    values = {id(model.get_parameter(name)): value for name, value in parameters.items()}
    return {
        name: values[id(weight)]
        for prefix, module in model.named_modules()
        for name, weight in module.named_parameters(prefix, recurse=False, remove_duplicate=False)
        if id(weight) in values
    }


class Learner:
    def __init__(self, model: Model, method: Method) -> None:
        self.model = model
        self.method = method
        self.aligners = [each.fresh() for each in method.aligners]
        self.memories = [each.fresh() for each in method.memories]
        self.correcting = [each for each in self.memories if each.has("correct_layer") and model.layers]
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
        self._components: dict[str, Stateful] = {
            **{f"aligners.{index}": each for index, each in enumerate(self.aligners)},
            **{f"memories.{index}": each for index, each in enumerate(self.memories)},
        }
        components: list[Aligner | Memory] = [*self.aligners, *self.memories]
        for component in components:
            component.setup(model)
            for value in vars(component).values():
                if isinstance(value, nn.Module):
                    value.to(model.device)

    @cached_property
    def descent(self) -> Descent:
        extra = [weight for component in self._components.values() for weight in component.parameters()]
        return Descent(self.model, extra, self.method.settings.optimizer)

    @cached_property
    def unchanging(self) -> frozenset[str]:
        """The keys of `state` that the stream leaves alone."""
        keys = (unchanging_keys(each, f"{prefix}.") for prefix, each in self._components.items())
        return frozenset(chain.from_iterable(keys))

    def correct_layer(self, layer: Layer, values: Tensor, *, track: bool) -> Tensor:
        for memory in self.correcting:
            values = memory.correct_layer(self.model, layer, values, track)
        return values

    def embed(
        self, outputs: Tensor, parameters: Mapping[str, Tensor] | None, *, alone: bool, track: bool = False
    ) -> Embedded:
        """Target samples: each `alone`, or as a batch of the stream. `parameters` replace the model's."""
        with nullcontext() if alone else self.statistics.of_target(len(outputs), track=track):
            if parameters is None:
                return self.model.embed(outputs)
            places = _by_place(self.model, parameters)
            return torch.func.functional_call(self.model, places, (outputs,), tie_weights=False)

    @torch.no_grad()
    def weighed(self, target: Embedded) -> Embedded:
        if not self.weighing:
            return target
        weights = [memory.weigh_samples(self.model, target) for memory in self.weighing]
        earlier = [] if target.weights is None else [target.weights]
        return replace(target, weights=torch.stack(earlier + weights).prod(0))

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

    def changing(self) -> Values:
        """The part of the state that a step can change."""
        found = {key: value for key, value in self._beside_the_model().items() if key not in self.unchanging}
        if self.writes_weights or self.method.descends or self.method.settings.statistics != "source":
            found.update(self.model.state_dict(prefix="model.", keep_vars=True))
        return found

    def restore_changing(self, values: Values) -> None:
        now = self.changing()
        self.restore(
            {key: value for key, value in self.state().items() if key not in now} | as_tensors(values)
        )

    def _beside_the_model(self) -> Values:
        found: Values = {}
        for prefix, component in self._components.items():
            values_of(component, f"{prefix}.", found)
        found.update(under("optimizer", self.descent.state()))
        return found

    @torch.no_grad()
    def restore(self, state: Mapping[str, Tensor], *, but: Stateful | None = None) -> None:
        state = moved(state, self.model.device)
        for name, weight in self.model.named_parameters():
            new = state.get(f"model.{name}", weight)
            if not weight.requires_grad and new is not weight and not torch.equal(new, weight):
                weight.data = weight.data.clone()  # Forks may share the old numbers.
        self.model.load_state_dict(within("model", state))
        for prefix, component in self._components.items():
            if component is not but:
                component.restore(within(prefix, state))
        self.descent.restore(within("optimizer", state))
