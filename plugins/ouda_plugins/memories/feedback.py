"""Corrections learnt from late labels, by kernel ridge regression on the errors of the answers."""

import torch
from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor

from ouda_core import Answer, Embedded, Memory, Model, decayed

# The least probability: a correction may overshoot below zero.
_FLOOR = 1e-6


class Feedback(Memory):
    """Moves a sample's probabilities by the errors that were made on labelled samples like it.

    It does nothing until the user calls `learn`, and then only as much as its earlier corrections helped.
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

    options: Options
    leaves_weights = True

    def setup(self, model: Model) -> None:
        # None until the first label, so that a step has nothing to copy.
        self.points: Tensor | None = None
        self.middle: Tensor | None = None
        self.errors: Tensor | None = None
        self.coefficients: Tensor | None = None
        self.width: float | None = None
        self.help: float | None = None
        self.effort: float | None = None

    def capacity(self, model: Model) -> int:
        return self.options.size * (model.width + 2 * model.classes) + model.width + 3

    def refine(self, model: Model, target: Embedded, answer: Answer) -> Tensor:
        if self.help is None or self.effort is None or self.help <= 0:
            return answer.logits
        strength = min(1.0, self.help / (self.effort + self.options.doubt))
        return (answer.logits.softmax(1) + strength * target.once(self._correction)).clamp_min(_FLOOR).log()

    def keep_for_labels(self, model: Model, target: Embedded, answer: Answer) -> Tensor:
        return torch.cat([answer.received.softmax(1), target.once(self._correction), _points(target)], 1)

    def learn_from_labels(self, model: Model, rows: Tensor, labels: Tensor) -> None:
        options, classes = self.options, model.classes
        answers, corrections, points = rows.tensor_split([classes, 2 * classes], 1)
        errors = torch.nn.functional.one_hot(labels, classes) - answers
        # The least-squares strength, from corrections as they were served: before these labels were known.
        kept = decayed(1.0, len(labels), options.horizon)
        self.help = kept * (self.help or 0.0) + float((corrections * errors).sum())
        self.effort = kept * (self.effort or 0.0) + float(corrections.square().sum())

        if self.points is not None and self.errors is not None:
            points, errors = torch.cat([self.points, points]), torch.cat([self.errors, errors])
        self.points, self.errors = points[-options.size :].clone(), errors[-options.size :].clone()
        # In float64 on the CPU, as one wild value must not spoil the others' distances.
        exact = self.points.cpu().double()
        middle = exact.median(0).values
        self.middle, exact = middle.float().to(model.device), exact - middle
        distances = torch.cdist(exact, exact).square().fill_diagonal_(0)
        apart = distances[distances > 0]
        self.width = max(float(apart.quantile(options.reach)), _FLOOR) if len(apart) else 1.0
        ages = torch.arange(len(exact), 0, -1, dtype=torch.float64) / options.size
        kernel = (-distances / self.width - (ages - ages[:, None]).abs()).exp()
        solved = torch.linalg.solve(
            kernel + options.noise * torch.eye(len(exact)), self.errors.cpu().double()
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
