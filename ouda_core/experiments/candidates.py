"""What a trial with a setting keeps, so that any validator can score it later. It holds no target label."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ouda_core.engine.engine import Engine
from ouda_core.evaluation.evaluator import Labelled
from ouda_core.interfaces.stream import Delivery
from ouda_core.support.files import write_tensors
from ouda_core.support.hashing import fingerprint
from ouda_core.support.versions import CANDIDATES_FORMAT

# Enough to tell shares of 1% apart, and few enough for a validator that compares all pairs.
_SAMPLES = 2000
# What ClassAMI's authors cluster.
_COMPONENTS = 64


def write_candidates(
    file: Path, engine: Engine, target: Labelled, deliveries: Sequence[Delivery], problem: Any
) -> None:
    """Trials can be compared if they streamed the same samples of the same `problem`."""
    streamed = np.unique(np.concatenate([each.rows for each in deliveries]))
    # Files are often sorted by class, so their order would give labels away.
    rows = np.random.default_rng(0).permutation(streamed)[:_SAMPLES]
    tensors: dict[str, torch.Tensor] = {}
    for name, fitted in (("source_only", True), ("last", False)):
        pieces = []
        for batch in target.arrivals(engine, rows, fitted=fitted):
            answer = engine.answer(batch, fitted=fitted)
            pieces.append((answer.logits.log_softmax(1).cpu(), answer.target.features.cpu()))
        answers, features = map(torch.cat, zip(*pieces, strict=True))
        tensors |= {f"{name}.log_probabilities": answers.half(), f"{name}.features": _components(features)}
    metadata = {"format": str(CANDIDATES_FORMAT), "samples": fingerprint([problem, streamed.tolist()])}
    write_tensors(file, tensors, metadata)


def _components(features: Tensor) -> Tensor:
    """Scaled to at most 1, which half precision can hold."""
    from sklearn.utils.extmath import randomized_svd

    values = features.float().nan_to_num(0, 0, 0).numpy()
    values = values / (np.abs(values).max() or 1)
    left, lengths, _ = randomized_svd(values - values.mean(0), _COMPONENTS, n_iter=2, random_state=0)
    points = left * lengths
    return torch.from_numpy(points / (np.abs(points).max() or 1)).half()
