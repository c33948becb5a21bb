"""EATA's filter of redundant samples: Eqs. 4 and 5 of https://arxiv.org/abs/2204.02610."""

from pydantic import Field
from torch import Tensor
from torch.nn.functional import cosine_similarity

from ouda_core import Answer, Embedded, Memory, Model


class Novel(Memory):
    """Leaves out samples whose prediction is like the recent ones that counted."""

    class Options(Memory.Options):
        similarity: float | None = Field(default=None, gt=0, le=1)
        """ε: a sample counts if its cosine with the average prediction is below this. By default the
        authors' 0.4 for 10 classes and 0.05 for 1,000, and a power law through these two."""
        momentum: float = Field(default=0.9, ge=0, lt=1)
        """The share of the average that each step keeps."""

    options: Options
    draws = False
    leaves_weights = True

    def setup(self, model: Model) -> None:
        self.average: Tensor | None = None

    def weigh_samples(self, model: Model, target: Embedded) -> Tensor:
        if self.average is None:
            return target.logits.new_ones(len(target))
        limit = self.options.similarity or 0.4 * (10 / model.classes) ** 0.45
        return (cosine_similarity(target.logits.softmax(1), self.average[None]) < limit).float()

    def observe(self, model: Model, target: Embedded, answer: Answer) -> None:
        assert target.weights is not None
        if len(counted := target.logits[target.weights > 0]):
            mean = counted.softmax(1).mean(0)
            self.average = mean if self.average is None else mean.lerp(self.average, self.options.momentum)
