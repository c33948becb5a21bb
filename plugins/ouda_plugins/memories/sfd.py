"""Source feature distillation: Eqs. 5 and 8 of https://doi.org/10.24963/ijcai.2022/410."""

from collections.abc import Iterable

import torch
from torch import Tensor
from torch.nn.functional import mse_loss

from ouda_core import Embedded, Memory, Model, Reference


class Sfd(Memory):
    """Keeps the features of source samples where the source-only model put them."""

    needs_source = True
    leaves_weights = True
    unchanging = ("teacher_features",)

    def consolidate(self, model: Model, source: Iterable[Reference]) -> None:
        # The teacher and its inputs never change, so it runs once and only its answers are kept.
        self.teacher_features = torch.cat([batch.features for batch in source])

    def penalty(self, model: Model, target: Embedded, source: Reference | None) -> Tensor:
        assert source is not None
        return mse_loss(source.features, self.teacher_features[source.rows])
