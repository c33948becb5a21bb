"""Where layers are corrected, each evaluation is a pass through the network."""

import torch

from ouda_core.evaluation import evaluator
from ouda_core.trunk.trunk import Trunk


def test_a_sample_passes_before_its_step_in_it_and_at_the_end(run, images, monkeypatch):
    passed, call = [], Trunk.__call__

    def counted(trunk, inputs, stops=(), visit=None):
        passed.append(len(inputs) * bool(stops))
        return call(trunk, inputs, stops, visit)

    monkeypatch.setattr(Trunk, "__call__", counted)
    monkeypatch.setattr(evaluator, "MOST_PLOTTED", 10)
    images["method"] = {"memories": [{"name": "moments", "mixed": True}]}
    finished = run(images)
    assert sum(passed) == 1 + 36 + 3 * 24  # The trial, the source and the target.
    assert ["accuracy" in each for each in finished.steps] == [False, False, True]

    def anew(self):
        return [each.outputs(self._engine.live) for each in self.data.arrivals(self._engine, self.plotted)]

    monkeypatch.setattr(evaluator.Evaluator, "plotted_outputs", anew)
    torch.testing.assert_close(finished.details, run(images).details, rtol=1e-3, atol=1e-3)
    assert finished.details["step.3.target"].shape == (10, 2)
