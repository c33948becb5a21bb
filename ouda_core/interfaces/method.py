"""The two kinds of component that a method is composed of.

Both keep their state in attributes (see `Stateful`), create tensors on `model.device`, and draw
random numbers from torch's global generator, which is the component's own during every call.
A declaration that depends on the options is set in `__init__`, or is a property.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from numbers import Real

from pydantic import NonNegativeFloat
from torch import Tensor

from ouda_core.interfaces.batches import Answer, Embedded, Reference
from ouda_core.interfaces.component import Component
from ouda_core.interfaces.model import Layer, Model, Place
from ouda_core.interfaces.state import Stateful

REPORTED = "_reported_numbers"
"""The attribute in which a part's numbers wait for the end of the step."""


@dataclass(frozen=True)
class Notice:
    """Something that a memory wants the user to know.

    Examples:
        >>> from ouda_core import Notice
        >>> notice = Notice("the answers have collapsed", reset=True)
    """

    message: str
    """It appears in `Adapter.notices`, in a command's output and in a run's result."""
    reset: bool = False
    """Also return everything but this memory to the fitted model."""


class Part(Component, Stateful):
    """What aligners and memories share."""

    draws: bool = True
    """False if it draws no random numbers, so that adapters with it need not take turns at the generator."""

    def report(self, **numbers: float | Tensor) -> None:
        """Call it in any hook of a step, as in `self.report(accuracy=share)`, to record numbers of your own.

        The step's record holds the last value of each name, and a run's report draws them.
        """
        for name, value in numbers.items():
            if not (value.numel() == 1 if isinstance(value, Tensor) else isinstance(value, Real)):
                raise TypeError(f"`report` takes one number for each name, but `{name}` is {value!r:.80}")
            vars(self).setdefault(REPORTED, {})[name] = value.detach() if isinstance(value, Tensor) else value


class Aligner(Part, ABC):
    """A loss on the target. It does not know whether the reference is live source data or recalled.

    Examples:
        >>> from ouda_core import Aligner
        >>> class SameMean(Aligner):
        ...     needs_reference = needs_encoder = True
        ...
        ...     def loss(self, target, reference):
        ...         return (target.features.mean(0) - reference.features.mean(0)).square().sum()
    """

    class Options(Component.Options):
        weight: NonNegativeFloat = 1.0
        """Multiplies the loss."""

    options: Options

    needs_reference: bool = False
    """True if the loss cannot do with None as its `reference`."""
    needs_encoder: bool = False
    """True if the loss reaches the model only through the features, so the encoder must adapt."""
    views: int = 0
    """How many augmented views of the target the loss needs."""
    transforms_pictures: bool = False
    """True if it gives `target.again` a `transform`, which needs pictures."""

    def setup(self, model: Model) -> None:
        """Create the state. Runs before fitting and again before a saved state is restored."""

    @abstractmethod
    def loss(self, target: Embedded, reference: Reference | None) -> Tensor:
        """A scalar to minimise. Called once in each iteration."""


class Memory(Part):
    """Carries knowledge across steps. Override any of the hooks after `setup`.

    Examples:
        >>> from ouda_core import Memory
        >>> class Confident(Memory):
        ...     class Options(Memory.Options):
        ...         least: float = 0.9
        ...
        ...     def weigh_samples(self, model, target):
        ...         return (target.logits.softmax(1).amax(1) > self.options.least).float()
        >>> Confident(least=0.8)
        Confident(least=0.8)
    """

    class Options(Component.Options):
        weight: NonNegativeFloat = 1.0
        """Multiplies the penalty. A memory that has none takes no weight."""

    options: Options

    needs_source: bool = False
    """True if `penalty` needs a live source batch, which rules out `source_free`."""
    needs_consolidation: bool = True
    """False if the memory has a `consolidate` but also works when there is no source to give it."""
    always: bool = False
    """True if it goes on while a method with `when: drift` waits, and keeps its state when a drift ends.
    A waiting step that changes none of its state must treat each sample alone: a fleet's keys share it."""
    leaves_weights: bool = False
    """True if it never writes to the model's weights. Forks then share them, and no step copies them."""
    transforms_pictures: bool = False
    """True if it gives `target.again` a `transform`, which needs grey or RGB pictures. One with
    `correct_layer` is always given the inputs, and needs this only to ask for such pictures."""
    places: tuple[Place, ...] = ("columns", "norm")
    """The kinds of `Layer` at which `survey_layer` and `correct_layer` are called."""
    blocks: tuple[str, ...] = ()
    """The modules that count as blocks, by name, in place of those that ouda finds. `*` is a wildcard."""
    stream_options: tuple[str, ...] = ("weight",)
    """Options that do not bear on what is taken from the source, so a saved model may go on with others."""

    # At fitting.

    def setup(self, model: Model) -> None:
        """Create the state. Runs before `consolidate` and again before a saved state is restored."""

    def survey_layer(self, model: Model, layer: Layer, values: Tensor, labels: Tensor) -> None:
        """See source samples at a layer of the trunk, before `consolidate`. Needs `correct_layer`."""

    def consolidate(self, model: Model, source: Iterable[Reference]) -> None:
        """Take what is needed from the source, which comes in order and can be read more than once."""

    # In the trunk.

    def correct_layer(self, model: Model, layer: Layer, values: Tensor, track: bool) -> Tensor:
        """The values that go on from a layer of the trunk: new ones, or `values` itself, unmodified.

        With `track`, they are the next samples of the stream, which may come in several pieces for one
        batch, and the memory may learn from them. Without it, change no state, and correct each sample
        on its own. The source model's answer is always computed without this hook.
        """
        return values

    # In the descent.

    def replay_inputs(self, model: Model) -> tuple[Tensor, Tensor] | None:
        """Inputs and their weights, to descend on in place of the next batch; None skips the descent.

        `observe` finds each batch's inputs in `target.inputs`. Must change no state.
        """
        raise NotImplementedError

    def weigh_samples(self, model: Model, target: Embedded) -> Tensor:
        """For each sample, how much it counts in the losses; 0 leaves it out. Must change no state.

        The weights of several memories multiply. With no sample left, there is no descent.
        """
        raise NotImplementedError

    def recall(self, model: Model, target: Embedded) -> tuple[Tensor, Tensor]:
        """Features and their labels, to serve as the reference for this target."""
        raise NotImplementedError

    def penalty(self, model: Model, target: Embedded, source: Reference | None) -> Tensor:
        """A scalar to add to the loss. `source` is a live batch if `needs_source`, else None."""
        raise NotImplementedError

    def adjust_gradients(self, model: Model, recompute: Callable[[], None]) -> None:
        """Change the `grad` of the adapting parameters, before the optimiser reads it.

        `recompute()` replaces the gradients by those at the parameters' present values, so a memory may
        move the parameters for a moment. It must put them back.
        """

    # In the answer.

    def refine(self, model: Model, target: Embedded, answer: Answer) -> Tensor:
        """Better logits than `answer.logits`. Must change no state and draw no random number."""
        return answer.logits

    def observe(self, model: Model, target: Embedded, answer: Answer) -> Notice | None:
        """Learn from a batch, once, after the descent on it."""
        return None

    # With late labels.

    def keep_for_labels(self, model: Model, target: Embedded, answer: Answer) -> Tensor:
        """What `learn_from_labels` needs of each sample, as one row of one shape. Must change no state.

        It is asked after a step with `ids`, and the rows are kept until their labels come.
        """
        return target.features

    def learn_from_labels(self, model: Model, rows: Tensor, labels: Tensor) -> Notice | None:
        """Learn from labels that the user has handed in late, each with its row from `keep_for_labels`."""
        return None

    # Outside the stream.

    def exportable(self, model: Model) -> "Memory":
        """A memory whose `correct_layer` and `refine` answer `predict` as this one's do now, for ONNX.

        They are traced, so they may branch on plain numbers, but on no tensor's values.
        """
        return self

    def capacity(self, model: Model) -> int | None:
        """For a state that grows on the stream, the most numbers that it will ever hold."""
        return None

    def has(self, hook: str) -> bool:
        """Whether this memory overrides the hook."""
        return getattr(type(self), hook) is not getattr(Memory, hook)
