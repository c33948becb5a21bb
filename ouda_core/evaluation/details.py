"""What a report needs beyond the scores: predictions for confusion matrices, and points to plot."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from ouda_core.engine.engine import Engine
from ouda_core.engine.source import Source
from ouda_core.evaluation.evaluator import MOST_PLOTTED, Evaluator, Labelled, predict_all
from ouda_core.interfaces.batches import Embedded
from ouda_core.interfaces.state import under
from ouda_core.support.files import write_tensors
from ouda_core.support.projection import Projection, in_planes
from ouda_core.support.rows import fixed_sample
from ouda_core.support.versions import DETAILS_FORMAT

_SCORED = 2000


class Details:
    """Writes a safetensors file with these tensors, those of labels only where there are labels:

    - `evaluation.{labels,source_only,last}`, `source.{labels,predictions}`: class numbers;
    - `plotted.{source,target}_labels`: of the fixed samples whose points are kept;
    - `step.N.{source,target,batch,recalled,recalled_labels}`: features after step N, in a plane.

    Whole features would give the source away: a table's rows follow from them by least squares.
    """

    def __init__(
        self,
        engine: Engine,
        source: Source,
        evaluator: Evaluator,
        chosen: Sequence[int] | None,
        steps: int,
        projection: Projection,
    ) -> None:
        self._engine, self._source, self._evaluator = engine, source, evaluator
        self._projection = projection
        self._last, usual = steps, {0, steps} if evaluator.is_costly else {0, steps // 2, steps}
        self._due = usual if chosen is None else {min(step, steps) for step in chosen}
        self._source_rows = fixed_sample(np.arange(len(source)), MOST_PLOTTED)
        self._target_rows = evaluator.plotted
        self._kept: dict[str, Tensor] = {}

    def after_step(self, number: int, batch: Embedded | None) -> None:
        if number not in self._due:
            return
        # The source did not drift, so the stream's corrections of the trunk are not for it.
        source = self._embed(
            self._outputs(Labelled(self._source.outputs), self._source_rows, corrected=False)
        )
        if number == self._last and self._evaluator.is_costly:
            target = self._embed(self._evaluator.plotted_outputs())
        else:
            target = self._embed(self._outputs(self._evaluator.data, self._target_rows, corrected=number > 0))
        kept = {"source": source.features, "target": target.features}
        if batch is not None:
            kept["batch"] = self._engine.embed(batch.trunk).features
        if recalled := self._engine.sample_recall(target):
            kept |= {"recalled": recalled.features, "recalled_labels": recalled.labels}
        self._kept |= self._projected(under(f"step.{number}", kept))

    def _projected(self, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
        points = in_planes(
            {key: each.detach().cpu().numpy() for key, each in tensors.items()}, self._projection
        )
        return {key: torch.from_numpy(each) for key, each in points.items()}

    def _outputs(self, data: Labelled, rows: np.ndarray, *, corrected: bool) -> Iterable[Tensor]:
        batches = data.arrivals(self._engine, rows, fitted=not corrected)
        return (batch.outputs(self._engine.live if corrected else None) for batch in batches)

    def _embed(self, outputs: Iterable[Tensor]) -> Embedded:
        pieces = list(map(self._engine.embed, outputs))
        return Embedded(
            trunk=torch.cat([piece.trunk for piece in pieces]),
            features=torch.cat([piece.features for piece in pieces]),
            logits=torch.cat([piece.logits for piece in pieces]),
        )

    def write(self, file: Path) -> None:
        evaluator, source = self._evaluator, self._source
        scored = fixed_sample(np.arange(len(source)), _SCORED)
        on_source = predict_all(self._engine, Labelled(source.outputs), scored, fitted=True)
        tensors = self._kept | {
            "evaluation.source_only": evaluator.source_only.argmax(1),
            "evaluation.last": evaluator.latest().argmax(1),
            "source.labels": source.labels[scored],
            "source.predictions": on_source.argmax(1),
            "plotted.source_labels": source.labels[self._source_rows],
        }
        if (labels := evaluator.data.labels) is not None:
            tensors["evaluation.labels"] = torch.as_tensor(labels[evaluator.rows])
            tensors["plotted.target_labels"] = torch.as_tensor(labels[self._target_rows])
        write_tensors(file, tensors, {"format": str(DETAILS_FORMAT)})

    def state(self) -> dict[str, Tensor]:
        return self._kept

    def restore(self, state: Mapping[str, Tensor]) -> None:
        self._kept = self._projected(state)  # Format 1 kept whole features.
