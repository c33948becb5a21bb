"""The proxy A-distance: how well a trained classifier tells two samples apart."""

import math
from typing import Annotated

import torch
from pydantic import Field
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold
from torch import Tensor

from ouda_core import Discrepancy
from ouda_plugins.discrepancies.samples import paired


class ProxyA(Discrepancy):
    """2 × (1 − 2 × error), at least 0, where the error is logistic regression's on held-out rows.

    An estimate and no metric: it depends on how the rows fall into the folds.
    """

    class Options(Discrepancy.Options):
        folds: Annotated[int, Field(ge=2)] = 3
        """Folds of the cross-validation; fewer if a sample has fewer rows."""
        seed: Annotated[int, Field(ge=0, lt=2**32)] = 0
        """Fixes which rows fall into which fold."""

    options: Options

    axioms = frozenset({"non-negativity"})
    min_rows = 2

    def __call__(self, first: Tensor, second: Tensor) -> float:
        first, second = paired(first, second)
        fewest = min(len(first), len(second))
        pooled = torch.cat([first, second]).detach().cpu().double()
        if fewest < self.min_rows or not pooled.isfinite().all():
            return math.nan
        spread = pooled.std(0)
        points = ((pooled - pooled.mean(0)) / torch.where(spread > 0, spread, 1)).numpy()
        is_second = (torch.arange(len(points)) >= len(first)).numpy()
        wrong = is_second.copy()
        folds = StratifiedKFold(min(self.options.folds, fewest), shuffle=True, random_state=self.options.seed)
        for train, held_out in folds.split(points, is_second):
            classifier = LogisticRegression(class_weight="balanced", max_iter=1000)
            classifier.fit(points[train], is_second[train])
            wrong[held_out] = classifier.predict(points[held_out]) != is_second[held_out]
        # Each sample counts for half, or always naming the larger one would look like skill.
        error = (wrong[is_second].mean() + wrong[~is_second].mean()) / 2
        return max(0.0, float(2 * (1 - 2 * error)))
