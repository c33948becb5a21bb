"""What a report needs beyond the scores: predictions for confusion matrices, and features to plot."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from ouda_core.engine.engine import Engine
from ouda_core.engine.source import Source
from ouda_core.evaluation.evaluator import Evaluator, Labelled, predict_all
from ouda_core.interfaces.batches import Embedded
from ouda_core.interfaces.state import under
from ouda_core.support.files import write_tensors
from ouda_core.support.rows import fixed_sample

FORMAT = 1
_PLOTTED = 400
_SCORED = 2000


class Details:
    """Writes a safetensors file with these tensors, those of labels only where there are labels:

    - `evaluation.{labels,source_only,last}`, `source.{labels,predictions}`: class numbers;
    - `plotted.{source,target}_labels`: of the fixed samples whose features are kept;
    - `step.N.{source,target,batch,recalled,recalled_labels}`: features after step N.
    """

    def __init__(
        self, engine: Engine, source: Source, evaluator: Evaluator, chosen: Sequence[int] | None, steps: int
    ) -> None:
        self._engine, self._source, self._evaluator = engine, source, evaluator
        self._due = {0, steps // 2, steps} if chosen is None else {min(step, steps) for step in chosen}
        self._source_rows = fixed_sample(np.arange(len(source)), _PLOTTED)
        self._target_rows = fixed_sample(evaluator.rows, _PLOTTED)
        self._kept: dict[str, Tensor] = {}

    def after_step(self, number: int, batch: Embedded | None) -> None:
        if number not in self._due:
            return
        # The source did not drift, so the stream's corrections of the trunk are not for it.
        source = self._embed(Labelled(self._source.outputs), self._source_rows, corrected=False)
        target = self._embed(self._evaluator.data, self._target_rows, corrected=number > 0)
        kept = {
            "source": source.features,
            "target": target.features,
        }
        if batch is not None:
            kept["batch"] = self._engine.embed(batch.trunk).features
        if recalled := self._engine.sample_recall(target):
            kept |= {"recalled": recalled.features, "recalled_labels": recalled.labels}
        self._kept |= under(f"step.{number}", {name: each.cpu() for name, each in kept.items()})

    def _embed(self, data: Labelled, rows: np.ndarray, *, corrected: bool) -> Embedded:
        engine = self._engine
        batches = data.arrivals(engine, rows, fitted=not corrected)
        pieces = [engine.embed(batch.outputs(engine.live if corrected else None)) for batch in batches]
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
        write_tensors(file, tensors, {"format": str(FORMAT)})

    def state(self) -> dict[str, Tensor]:
        return self._kept

    def restore(self, state: Mapping[str, Tensor]) -> None:
        self._kept = dict(state)
