"""The probabilities, corrected by what is known of their errors: from a drift, and from late labels."""

from copy import copy

import torch
from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor

from ouda_core import Answer, Embedded, Memory, Model, decayed
from ouda_plugins.memories.parts.recalibration import recalibration

# The least probability that labels can still raise.
_FLOOR = 1e-6
# A correction may overshoot below zero, so it leaves a class at least this part of its probability.
_LEAST_LEFT = 0.2
# Of the median squared distance. Among near copies, rounding would decide in a narrower kernel.
_NARROWEST = 0.01


class Feedback(Memory):
    """Tempers the answers under an alarm. Once the user calls `learn`, it recalibrates them, and moves each
    by the errors that were made on labelled samples like it, as far as such corrections have helped.
    """

    class Options(Memory.Options):
        size: int = Field(default=200, ge=1, le=4000)
        """How many of the latest labelled samples are kept, and over how many they fade."""
        reach: float = Field(default=0.1, gt=0, le=1)
        """The kernel's width is this quantile of their distances, so that it suits any number of columns."""
        noise: PositiveFloat = 0.3
        """The ridge. A lone error then moves the answer to its own sample by three quarters."""
        horizon: PositiveInt = 100
        """The corrections are judged by this many of the latest labels."""
        doubt: PositiveFloat = 1.0
        """Counts as this many corrections that did not help, so that one lucky one is not trusted."""
        temper: bool = True
        """While the alarm is on, make the answers as confident as they seem to be right. No class changes."""
        prior: bool = False
        """Favour the classes that have become common. Accuracy rises, and the rare ones lose recall."""

    options: Options
    draws = False
    always = leaves_weights = True
    _traced: tuple[float, Tensor] | None = None

    def setup(self, model: Model) -> None:
        # None until the first label, so that a step has nothing to copy.
        self.points: Tensor | None = None
        self.middle: Tensor | None = None
        self.errors: Tensor | None = None
        self.coefficients: Tensor | None = None
        self.width: float | None = None
        self.help: float | None = None
        self.effort: float | None = None
        self.line: Tensor | None = None
        """The slope and the intercepts, if the labels call for any."""

    def capacity(self, model: Model) -> int:
        return self.options.size * (model.width + 2 * model.classes) + model.width + model.classes + 4

    def refine(self, model: Model, target: Embedded, answer: Answer) -> Tensor:
        logits = self._tempered(model, target, answer.logits, is_next=answer.moment != "predict")
        if self.line is not None:
            logits = self._recalibrated(logits.softmax(1))
        if self.help is None or self.effort is None or self.help <= 0:
            return logits
        strength = min(1.0, self.help / (self.effort + self.options.doubt))
        before = logits.softmax(1).clamp_min(_FLOOR)
        return (before + strength * target.once(self._correction)).maximum(_LEAST_LEFT * before).log()

    def _recalibrated(self, probabilities: Tensor) -> Tensor:
        logs = probabilities.clamp_min(_FLOOR).log()
        return logs if self.line is None else logs * self.line[0] + self.line[1:]

    def _left(self, errors: Tensor) -> Tensor:
        """What is left of errors after the recalibration."""
        truth = torch.nn.functional.one_hot(errors.argmax(1), errors.shape[1])
        return errors if self.line is None else truth - self._recalibrated(truth - errors).softmax(1)

    def _recalibrate(self, errors: Tensor) -> None:
        """An error is the label less the probabilities, so it holds both."""
        labels = errors.argmax(1).cpu()
        answers = torch.nn.functional.one_hot(labels, errors.shape[1]) - errors.cpu().double()
        found = recalibration(answers.clamp_min(_FLOOR).log().numpy(), labels.numpy())
        self.line = None if found is None else errors.new_tensor(found)

    def exportable(self, model: Model) -> Memory:
        """The outlook computes in NumPy, which cannot be traced."""
        twin, nothing = copy(self), torch.zeros(model.classes, device=model.device)
        if outlook := model.drift and model.drift.outlook:
            heat = outlook.temperature(nothing, nothing, is_next=False) if self.options.temper else 1.0
            shift = nothing.new_tensor(outlook.odds()).log() if self.options.prior else nothing
            twin._traced = float(heat), shift
        return twin

    def _tempered(self, model: Model, target: Embedded, logits: Tensor, *, is_next: bool) -> Tensor:
        if self._traced:
            return logits / self._traced[0] + self._traced[1]
        if not (outlook := model.drift and model.drift.outlook):
            return logits
        if self.options.temper and (heat := outlook.temperature(target.logits, logits, is_next=is_next)) != 1:
            logits = logits / heat
        return logits + logits.new_tensor(outlook.odds()).log() if self.options.prior else logits

    def keep_for_labels(self, model: Model, target: Embedded, answer: Answer) -> Tensor:
        tempered = self._tempered(model, target, answer.received, is_next=False).softmax(1)
        return torch.cat([tempered, target.once(self._correction), _points(target)], 1)

    def learn_from_labels(self, model: Model, rows: Tensor, labels: Tensor) -> None:
        options, classes = self.options, model.classes
        answers, corrections, points = rows.tensor_split([classes, 2 * classes], 1)
        errors = torch.nn.functional.one_hot(labels, classes) - answers
        # The least-squares strength, from corrections as they were served: before these labels were known.
        kept = decayed(1.0, len(labels), options.horizon)
        self.help = kept * (self.help or 0.0) + float((corrections * self._left(errors)).sum())
        self.effort = kept * (self.effort or 0.0) + float(corrections.square().sum())

        if self.points is not None and self.errors is not None:
            points, errors = torch.cat([self.points, points]), torch.cat([self.errors, errors])
        self.points, self.errors = points[-options.size :].clone(), errors[-options.size :].clone()
        self._recalibrate(self.errors)
        # In float64 on the CPU, as one wild value must not spoil the others' distances.
        exact = self.points.cpu().double()
        middle = exact.median(0).values
        self.middle, exact = middle.float().to(model.device), exact - middle
        distances = torch.cdist(exact, exact).square().fill_diagonal_(0)
        apart = distances[distances > 0]
        narrowest = max(_NARROWEST * float(distances.median()), _FLOOR)
        self.width = max(float(apart.quantile(options.reach)), narrowest) if len(apart) else 1.0
        ages = torch.arange(len(exact), 0, -1, dtype=torch.float64) / options.size
        kernel = (-distances / self.width - (ages - ages[:, None]).abs()).exp()
        solved = torch.linalg.solve(
            kernel + options.noise * torch.eye(len(exact)), self._left(self.errors).cpu().double()
        )
        # In the layout that a loaded copy has, or its products would round differently.
        self.coefficients = ((-ages).exp()[:, None] * solved).float().contiguous().to(model.device)

    def _correction(self, target: Embedded) -> Tensor:
        if self.points is None or self.middle is None or self.coefficients is None or self.width is None:
            return torch.zeros_like(target.logits)
        # From their middle, or a column's offset would swamp the differences.
        points, kept = _points(target) - self.middle, self.points - self.middle
        distances = points.square().sum(1, keepdim=True) + kept.square().sum(1) - 2 * points @ kept.T
        return (-distances.nan_to_num(torch.inf).clamp_min(0) / self.width).exp() @ self.coefficients


def _points(target: Embedded) -> Tensor:
    """A table's columns, or the features where those are fewer."""
    is_narrow = target.trunk.ndim == 2 and target.trunk.shape[1] <= target.features.shape[1]
    return target.trunk if is_narrow else target.features
