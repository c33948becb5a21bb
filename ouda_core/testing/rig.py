"""A memory or an aligner in the real engine, on a tiny trained model and a short drifting stream."""

import pickle
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import safetensors.torch
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from ouda_core.config.blueprint import Blueprint
from ouda_core.config.components import Chosen
from ouda_core.config.method import Method
from ouda_core.config.settings import MethodSettings, Runtime
from ouda_core.engine.engine import Engine
from ouda_core.engine.source import Source
from ouda_core.engine.undo import copy_of
from ouda_core.interfaces.backbone import Backbone
from ouda_core.interfaces.batches import Embedded, Reference
from ouda_core.interfaces.dataset import InputSpec
from ouda_core.interfaces.method import Aligner, Memory
from ouda_core.interfaces.model import Model
from ouda_core.interfaces.state import under, within
from ouda_core.networks.network import Network
from ouda_core.support.files import write_tensors
from ouda_core.support.isolation import RandomState
from ouda_core.support.rows import Rows, held
from ouda_core.testing.faults import rebuilt

Subject = Memory | Aligner
Spy = Callable[[Any, Callable[[], Any], tuple[Any, ...]], Any]
"""Stands in for a hook. It gets the component, the call to make, and that call's arguments."""
Trace = dict[str, Tensor]

CPU = torch.device("cpu")
# All sizes differ, so that a mixed-up axis cannot go unnoticed.
CLASSES, WIDTH, _TRUNK = 4, 8, 12
ALL_CLASSES = tuple(range(CLASSES))
_INPUTS = InputSpec(kind="images", shape=(1, 5, 5))


def images(
    count: int, seed: int, classes: Sequence[int] = ALL_CLASSES, shift: float = 0.5
) -> tuple[Tensor, Tensor]:
    """Noisy copies of one pattern for each class, moved away from the source by `shift`, and their labels."""
    patterns = torch.randn(CLASSES + 1, *_INPUTS.shape, generator=torch.Generator().manual_seed(0))
    random = torch.Generator().manual_seed(1 + seed)
    labels = torch.tensor(classes)[torch.randperm(count, generator=random) % len(classes)]
    noise = 0.7 * torch.randn(count, *_INPUTS.shape, generator=random)
    return patterns[labels] + shift * patterns[-1] + noise, labels


def stream() -> list[Tensor]:
    """Mixed batches, a run of one class, a sudden drift, and a short batch at the end."""
    mixed = [images(20, seed)[0] for seed in range(3)]
    one_class = [images(20, seed, [1])[0] for seed in (3, 4)]
    return [*mixed, *one_class, *(images(size, 5 + size, shift=2.0)[0] for size in (20, 21, 7))]


@cache
def _trained() -> bytes:
    """Pickled, since loading is several times quicker than `deepcopy`."""
    with RandomState(0, CPU).active(), torch.enable_grad():
        maps = (nn.Conv2d(1, 3, 3, padding=1), nn.BatchNorm2d(3), nn.Conv2d(3, 5, 1), nn.BatchNorm2d(5))
        body = nn.Sequential(
            *maps, nn.Flatten(), nn.Linear(125, _TRUNK), nn.BatchNorm1d(_TRUNK), nn.Softplus()
        )
        bottleneck = nn.Sequential(nn.Linear(_TRUNK, WIDTH), nn.BatchNorm1d(WIDTH), nn.ReLU())
        head = nn.Linear(WIDTH, CLASSES)
        whole = nn.Sequential(body, bottleneck, head)
        inputs, labels = images(90, 100, shift=0)
        optimizer = torch.optim.SGD(whole.parameters(), lr=0.1, momentum=0.9)
        for _ in range(40):
            cross_entropy(whole(inputs), labels, label_smoothing=0.1).backward()
            optimizer.step()
            optimizer.zero_grad()
    return pickle.dumps((body, bottleneck, head))


class _Tiny(Backbone):
    def build(self, inputs: InputSpec, classes: int, *, load_weights: bool) -> Network:
        body, bottleneck, head = pickle.loads(_trained())
        return Network(
            body=body, bottleneck=bottleneck, head=head, augment=lambda x: x + 0.3 * torch.randn_like(x)
        )


class _Mover(Aligner):
    """Moves the model under a memory, so that a penalty has something to hold back."""

    def loss(self, target: Embedded, reference: Reference | None) -> Tensor:
        return cross_entropy(target.logits, target.logits.argmax(1))


class HeadRows(Memory):
    """Gives an aligner a recalled reference."""

    def recall(self, model: Model, target: Embedded) -> tuple[Tensor, Tensor]:
        return next(model.head.parameters()).detach().relu(), torch.arange(CLASSES)


@dataclass(frozen=True)
class _InPieces(Rows):
    """A real source comes in several batches, so this small one does too."""

    def chunks(self, rows: np.ndarray | None = None) -> Iterator[tuple[np.ndarray, Tensor]]:
        for piece in np.array_split(np.arange(self.count) if rows is None else rows, 3):
            yield piece, self.take(piece)


def _spied_on(subject: Subject, spies: dict[str, Spy]) -> Subject:
    def stand_in(hook: Callable[..., Any], spy: Spy) -> Callable[..., Any]:
        def call(self: Subject, *arguments: Any, **keywords: Any) -> Any:
            return spy(self, partial(hook, self, *arguments, **keywords), (*arguments, *keywords.values()))

        return call

    kind = type(subject)
    hooks = {name: stand_in(getattr(kind, name), spy) for name, spy in spies.items()}
    return type(kind.__name__, (kind,), hooks)(**dict(subject.options)) if spies else rebuilt(subject)


class Rig:
    """Set up, but not yet fitted. `spies` are named after the hooks that they stand in for."""

    def __init__(
        self,
        subject: Subject,
        device: torch.device = CPU,
        /,
        *,
        source_free: bool = False,
        beside: Memory | None = None,
        **spies: Spy,
    ) -> None:
        self._subject = subject
        chosen: Chosen[Any] = Chosen("subject", _spied_on(subject, spies))
        if isinstance(subject, Memory):
            aligners, memories = [Chosen[Aligner]("mover", _Mover())], [chosen]
            source_free = not subject.needs_source
        else:
            aligners, memories = [chosen], [Chosen("beside", beside)] if beside else []
        settings = MethodSettings(
            source_free=source_free, iterations=2, source_batch_size=14, adapt="bottleneck", head="train"
        )
        backbone = _Tiny()
        method = Method((), settings, aligners, memories)
        blueprint = Blueprint(_INPUTS, tuple(map(str, ALL_CLASSES)), Chosen("tiny", backbone), method, 0)
        self.engine = Engine(
            blueprint,
            backbone.build(_INPUTS, CLASSES, load_weights=True),
            Runtime.model_construct(device=str(device)),
        )

    @property
    def live(self) -> Any:
        """The instance that adapts."""
        learner = self.engine.live
        return learner.memories[0] if isinstance(self._subject, Memory) else learner.aligners[0]

    def source(self, classes: Sequence[int] = ALL_CLASSES) -> Source:
        inputs, labels = images(90, 100, classes, shift=0)
        return Source(
            _InPieces(len(labels), held(self.engine.trunk(inputs)).take), labels.to(self.engine.device), ""
        )

    def fit(self, classes: Sequence[int] = ALL_CLASSES) -> "Rig":
        if self.engine.live.correcting:
            self.engine.survey(*images(90, 100, classes, shift=0))
        self.engine.consolidate(self.source(classes))
        return self

    def step(self, inputs: Tensor) -> Trace:
        outcome = self.engine.step(self.engine.receive(inputs))
        if outcome.undone:
            raise ArithmeticError(outcome.notices[0][1].message)
        said = "\n".join(f"{notice.reset} {notice.message}" for _, notice in outcome.notices)
        return {"answer": outcome.logits, "notice": torch.tensor(list(said.encode()))}

    def predict(self, inputs: Tensor, *, fitted: bool = False) -> Tensor:
        return self.engine.answer(self.engine.receive(inputs), fitted=fitted).logits

    def play(self, batches: Sequence[Tensor], first: int = 1) -> Trace:
        """All that can be seen of the component over these batches, and at their end."""
        trace: Trace = {}
        for number, inputs in enumerate(batches, first):
            trace |= {f"the {what} of step {number}": each for what, each in self.step(inputs).items()}
        probe = images(9, 50)[0]
        trace["the answer of `predict`"] = self.predict(probe)
        trace["the fitted model's answer"] = self.predict(probe, fitted=True)
        state = {key.removesuffix(":number"): value for key, value in self.live.state().items()}
        return copy_of(trace | {f"`self.{key}`": value for key, value in state.items()})

    def reloaded(self) -> "Rig":
        """What loading a saved model gives: `setup` and `restore` have run, but `consolidate` has not."""
        with TemporaryDirectory() as folder:
            file = Path(folder, "state")
            write_tensors(
                file, under("fitted", self.engine.fitted.state()) | under("live", self.engine.state())
            )
            saved = safetensors.torch.load(file.read_bytes())
        other = Rig(self._subject)
        with other.engine.random.active(advance=False):
            other.engine.fitted.restore(within("fitted", saved))
        other.engine.restore(within("live", saved))
        other.engine.take_shares(self.engine.class_counts)
        other.engine.source = self.engine.source
        return other


@lru_cache(maxsize=1)
def usual_trace(subject: Subject) -> Trace:
    """Of the whole stream, undisturbed. Many checks compare with it, so it is played once for them all."""
    return Rig(subject).fit().play(stream())
