"""What do late labels say of the served answers, beside the source model's?"""

from dataclasses import astuple, replace
from typing import Any

import numpy as np

from ouda_core.engine.engine import Engine
from ouda_core.serving.monitors.monitor import Labelled, Monitor
from ouda_core.serving.quality import Comparison, Quality


class Scores(Monitor):
    @property
    def comparison(self) -> Comparison:
        if not self.record:
            return Comparison()
        counted = Comparison(*self.record["counts"].tolist())
        return replace(counted, latest=self.record.get("latest", counted.latest))

    def learn(self, labelled: Labelled) -> list[str]:
        *counts, latest = astuple(self.comparison.after(labelled.right.served, labelled.right.source))
        record = {**self.record, "counts": np.array(counts), "latest": latest}
        if given := labelled.probabilities:
            for name, probabilities in (("served", given.served), ("source", given.source)):
                record[name] = record.get(name, 0) + Quality.of(probabilities, labelled.labels).sums
        self.record = record
        return []

    def report(self, engine: Engine) -> dict[str, Any]:
        scores, figures = self.comparison, ("served_accuracy", "source_accuracy", "gain_interval")
        report = {name: getattr(scores, name) if scores.samples else None for name in figures}
        for model in ("served", "source"):
            quality = Quality(self.record[model]) if model in self.record else None
            for name in ("log_loss", "calibration_error", "auc"):
                report[f"{model}_{name}"] = quality and getattr(quality, name)
        return report | {"labelled": scores.samples}

    @property
    def notes(self) -> list[str]:
        labelled = self.comparison.samples
        return [f"The model has used {labelled:,} late labels, so its answers are not unsupervised."] * bool(
            labelled
        )
