"""Class prototypes that follow the stream, with no gradient."""

from collections.abc import Iterable, Iterator
from copy import copy
from typing import Literal, NamedTuple

import torch
from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor
from torch.nn.functional import cosine_similarity, normalize, pad

from ouda_core import Answer, Embedded, Memory, Model, Notice, Reference, decayed
from ouda_plugins.crowding import Crowding, CrowdingOptions
from ouda_plugins.memories.parts.geometry import Cosine, Gaussian
from ouda_plugins.memories.parts.linear_head import head_weights
from ouda_plugins.memories.parts.majority import Majority
from ouda_plugins.memories.parts.pieces import in_pieces
from ouda_plugins.memories.parts.shift import Shift

# The head leads the average, because it knows the boundaries that are not linear.
_HEAD_SHARE = 2 / 3
# A count that moves no prototype by a visible amount.
_TRACE = 1e-3
# The mean cosine of a source sample and its class: below it, the class is a tenth of what the sample says.
_FAINTEST_CLASSES = 0.1**0.5


class _Placed(NamedTuple):
    points: Tensor
    """The vectors, whitened."""
    fitted_scores: Tensor


def _known(model: Model, target: Embedded) -> Tensor:
    """Samples of other classes share the shift, but would draw a class's prototype to themselves."""
    if outlook := model.drift and model.drift.outlook:
        return target.logits.new_tensor(~outlook.unknown(target.logits))
    return target.logits.new_ones(len(target))


class Prototypes(Memory):
    """Follows the shift that all classes share, and then each class's own offset.

    It declines, and answers as fitted, while the stream crowds into few classes or comes in runs.
    """

    class Options(CrowdingOptions, Memory.Options):
        geometry: Literal["cosine", "gaussian"] = "cosine"
        """`cosine` for a network's features; `gaussian` for measurements, such as a table's columns."""
        head: Literal["replace", "average", "correct"] = "replace"
        """What becomes of the head's logits. `correct` adds only what the prototypes' scores have
        changed by, so the head stays the baseline, and it works without source data."""
        shrinkage: float | None = Field(default=None, gt=0, le=1)
        """Of the covariance, towards a scaled identity. By default 0.7 for `cosine`, else estimated."""
        source_worth: PositiveFloat = 12.0
        """A class's source mean counts as this many target samples."""
        horizon: PositiveInt = 30
        """The classes' offsets forget over this many samples for each class."""
        shift_horizon: PositiveInt = 200
        """The shared shift forgets over this many samples."""
        follow: Literal["both", "shift", "offsets", "nothing"] = "both"
        """What is learnt from the stream. `nothing` leaves the classifier as it was fitted."""
        cautious: bool = True
        """Decline while the stream is lopsided or comes in runs."""
        wait: bool = False
        """Answer as fitted until `moments` corrects the network's layers, if it has any."""
        rehearse: bool = False
        """By the source: weigh a correction as the head would, and follow no offsets of faint classes."""
        repeating: tuple[float, float] = (0.2, 0.35)
        """Like `uneven`, for how often an answer repeats the one before. Harmless bursts stay below."""
        scale: PositiveFloat = 20.0
        """Under `cosine`, cosines times this are about as confident as they are right."""
        sharpness: PositiveFloat = 2.0
        """Samples are assigned more sharply than answered, so that no class collects the others' tails."""
        jump: PositiveFloat = 4.0
        """A change is sudden if the latest residuals' mean has this many times the energy of chance."""
        latest: PositiveInt = 12
        """How many samples that mean covers: in many dimensions a dozen are enough."""
        gather: PositiveInt = 1
        """Samples that come one by one are learnt from this many at a time, which spares most of the work."""
        compact_above: PositiveInt | None = None
        """With more classes, under `cosine`, keep offsets in 16 bits, and only those that are needed."""

    options: Options
    draws = False
    leaves_weights = True
    stream_options = tuple(set(Options.model_fields) - {"geometry", "shrinkage", "rehearse"})

    @property
    def needs_consolidation(self) -> bool:  # type: ignore[override]
        return self.options.head != "correct" or self.options.geometry != "cosine"

    def setup(self, model: Model) -> None:
        weights = head_weights(model)
        means = normalize(weights - weights.mean(0))
        self.space = (
            Cosine(means, self.options.scale) if self.options.geometry == "cosine" else Gaussian(means)
        )
        self.on_trunk = False
        self.crowding = Crowding(model, self.options)
        self.fitted_crowding = Crowding(model, self.options)
        self.majority = Majority()
        self.even_samples = 0
        self.trust = 0.0
        self.declined = False
        self.gathered: Tensor | None = None
        self.strength: float | None = None
        """Of a correction of the head, if the rehearsal has set one."""
        self.classes_are_faint: bool | None = None
        self._start()

    def capacity(self, model: Model) -> int:
        growing = ("gathered", "sums", "majority.")
        return (
            sum(each.numel() for key, each in self.state().items() if not key.startswith(growing))
            + 5 * model.classes
            + self.space.means.numel()
            + self.options.gather * (self.space.means.shape[1] + model.classes)
        )

    def consolidate(self, model: Model, source: Iterable[Reference]) -> None:
        # The trunk's features are richer than the bottleneck's, and no descent can move them.
        trunk = next(iter(source)).trunk
        self.on_trunk = trunk is not None and trunk.ndim == 2

        def batches() -> Iterator[tuple[Tensor, Tensor]]:
            return ((self._vectors(batch), batch.labels) for batch in source)

        self.space.fit(batches, self.options.shrinkage)
        self._start()
        if self.options.rehearse:
            self._rehearse(source)

    def _rehearse(self, source: Iterable[Reference]) -> None:
        """Offsets leave faint classes for whatever else divides the samples, such as a text's topic."""
        sums = self.space.means.new_zeros(3)
        for batch in source:
            points = self.space.place(self._vectors(batch))
            both = self.space.scores(points, self.space.means), batch.logits
            scores, logits = (each - each.mean(1, keepdim=True) for each in both)
            cosines = cosine_similarity(points, self.space.means[batch.labels])
            sums += torch.stack([(scores * logits).sum(), scores.square().sum(), cosines.sum()])
        # The slope of the head's logits against the scores.
        self.strength = float((sums[0] / sums[1]).nan_to_num(0).clamp(0, 1))
        self.classes_are_faint = bool(sums[2] < _FAINTEST_CLASSES * self.space.counts.sum())

    def _start(self) -> None:
        options = self.options
        self.shift = Shift(
            self.space.means[0],
            options.shift_horizon,
            options.source_worth,
            jump=options.jump,
            latest=options.latest,
        )
        self._forget()

    def _forget(self) -> None:
        means, most = self.space.means, self.options.compact_above
        compact = most is not None and len(means) > most and self.options.geometry == "cosine"
        self.sums = means[:0].half() if compact else torch.zeros_like(means)
        """If compact, only of the classes with a count, and divided by it: 16 bits would round decay away."""
        self.counts = torch.zeros_like(self.space.counts)

    def _full_sums(self) -> Tensor:
        if self.sums.dtype != torch.float16:
            return self.sums
        # Row 0 stands for every class without a count. A gather, unlike a mask, can be traced for ONNX.
        seen = self.counts > 0
        return pad(self.sums, (0, 0, 1, 0))[seen.cumsum(0) * seen].float() * self.counts[:, None]

    def refine(self, model: Model, target: Embedded, answer: Answer) -> Tensor:
        fitted = self._fitted_logits(target, answer.logits)
        is_watched = any(each.spatial and each.name for each in model.layers)
        if self.trust == 0 or (self.options.wait and is_watched and not target.corrected):
            return fitted
        return fitted.lerp(self._adapted_logits(model, target, answer.logits), self.trust)

    def observe(self, model: Model, target: Embedded, answer: Answer) -> Notice | None:
        if self.options.follow == "nothing":
            self.trust = 0.0
            return None
        if len(target) > 1 or self.options.gather == 1 or self.options.head == "average":
            return self._follow(model, target, answer.received)
        row = torch.cat([self._vectors(target), answer.received], 1)
        self.gathered = row if self.gathered is None else torch.cat([self.gathered, row])
        if len(self.gathered) < self.options.gather:
            return None
        vectors, head = self.gathered.tensor_split([-model.classes], 1)
        self.gathered = None
        return self._follow(model, Embedded(trunk=vectors, features=vectors, logits=head), head)

    def exportable(self, model: Model) -> Memory:
        twin = copy(self)
        twin.space = self.space.with_inverse()
        return twin

    def _follow(self, model: Model, target: Embedded, head: Tensor) -> Notice | None:
        def assign() -> Tensor:
            return (self.options.sharpness * self._adapted_logits(model, target, head)).softmax(1)

        def unexplained(points: Tensor, assignments: Tensor) -> Tensor:
            return self.space.unexplained(points - self.shift.value, assignments)

        points = target.once(self._place).points
        if self.options.follow != "offsets":
            self.shift.follow(in_pieces(unexplained, points, assign()))
        assignments = assign()
        if self.options.follow != "shift" and not self.classes_are_faint:
            count, horizon = len(target), self.options.horizon * model.classes
            known = assignments * _known(model, target)[:, None]
            offsets = known.T @ points - known.sum(0).outer(self.shift.value)
            sums = decayed(self._full_sums(), count, horizon) + offsets
            self.counts = decayed(self.counts, count, horizon) + known.sum(0)
            if self.sums.dtype == torch.float16:
                self.counts = self.counts * (seen := self.counts > _TRACE)
                sums = (sums[seen] / self.counts[seen, None]).half()
            self.sums = sums
        self.crowding.update(assignments.argmax(1))
        if not self.options.cautious:
            return self._act_on(1.0, "")
        return self._act_on(*self._trust(model, target, head))

    def _trust(self, model: Model, target: Embedded, head: Tensor) -> tuple[float, str]:
        """How far to trust what was learnt, and what speaks most against it.

        A shift can spread one class over all of them, so at first the fitted answers must be even too.
        Later a drift may well crowd them, and they count only if the samples' own spread bears them out.
        """
        options, fitted = self.options, self.fitted_crowding
        fitted.update(self._fitted_logits(target, head).argmax(1))
        along = target.once(self._place).points @ normalize(self.space.means).T
        self.majority.update(along, options.crowding_horizon)
        uneven = "the classes in the answers are far from their shares in the source"
        trust, reason = min(
            (float(self.crowding.trust_in_shares()), uneven),
            (1 - self.majority.belief(fitted.counts, model.shares), uneven),
            (float(self.crowding.trust_in_order(options.repeating)), "the answers often repeat one class"),
        )
        if self.even_samples < options.crowding_horizon and fitted.trust_in_shares() == 0:
            trust, reason = 0.0, uneven
        self.even_samples = self.even_samples + len(target) if trust > 0 else 0
        return trust, reason

    def _act_on(self, trust: float, reason: str) -> Notice | None:
        """Set how far to trust what was learnt, and say so when declining starts."""
        shown = self.options.follow == "offsets" or self.space.shows(self.shift.value, self.shift.samples)
        self.trust = trust if shown else 0.0
        if trust > 0:
            self.declined = self.declined and trust < 1
            return None
        self._forget()
        was_declined, self.declined = self.declined, True
        return None if was_declined else Notice(f"the prototypes hold back from adapting while {reason}")

    def _fitted_logits(self, target: Embedded, head: Tensor) -> Tensor:
        if self.options.head == "correct":
            return head
        scores = target.once(self._place).fitted_scores.clone()
        return scores if self.options.head == "replace" else scores.lerp(head, _HEAD_SHARE)

    def _adapted_logits(self, model: Model, target: Embedded, head: Tensor) -> Tensor:
        worth, placed = self.options.source_worth, target.once(self._place)
        prototypes = (worth * self.space.means + self._full_sums()) / (worth + self.counts[:, None])
        scores = in_pieces(
            lambda points: self.space.scores(points - self.shift.value, prototypes), placed.points
        )
        if self.options.head == "replace":
            return scores
        if self.options.head == "correct":
            change = scores - placed.fitted_scores
            if self.strength is None:
                return head + change
            # A class that the source lacks has no prototype, and must not gain by what the others lose.
            known = (self.space.counts > 0).float()
            return head + self.strength * known * (change - (change @ known / known.sum())[:, None])
        if isinstance(self.space, Gaussian) and self.on_trunk:
            head = (
                head
                - target.logits
                + model.embed(target.trunk - self.space.displacement(self.shift.value)).logits
            )
        return scores.lerp(head, _HEAD_SHARE)

    def _vectors(self, batch: Embedded | Reference) -> Tensor:
        return batch.trunk if self.on_trunk and batch.trunk is not None else batch.features

    def _place(self, target: Embedded) -> _Placed:
        # Whitening is most of a step's cost, and the stream changes nothing that it reads.
        points = in_pieces(self.space.place, self._vectors(target))
        return _Placed(points, in_pieces(lambda each: self.space.scores(each, self.space.means), points))
