import random

import numpy as np
import pytest

from ouda_core import Validator
from ouda_core.testing import check_component


def confidence(candidate):
    return float(candidate.probabilities.max(1).mean())


def sharpened(candidate):
    candidate.probabilities[:] **= 2
    return confidence(candidate)


FAULTS = {
    "one number for all": (lambda own: np.mean([confidence(each) for each in own]), "finite_score"),
    "the log of 0": (
        lambda own: [(p * np.log(p)).sum() for p in (each.probabilities for each in own)],
        "finite_score",
    ),
    "undeclared hold-out": (lambda own: [each.source_accuracy for each in own], "needs_hold_out"),
    "shared axes": (
        lambda own: [confidence(each) + 0 * (each.features - own[0].features).sum() for each in own],
        "differ in width",
    ),
    "a loss": (lambda own: [-confidence(each) for each in own], "higher_is_better"),
    "in place": (lambda own: list(map(sharpened, own)), "changes `probabilities`"),
    "unseeded": (lambda own: [confidence(each) + random.random() / 10 for each in own], "same_scores"),
    "by place": (lambda own: [confidence(each) - confidence(own[0]) for each in own], "listed backwards"),
}


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(("score", "verdict"), FAULTS.values(), ids=FAULTS)
def test_a_planted_mistake_is_named(score, verdict):
    class Faulty(Validator):
        def scores(self, candidates):
            return score(candidates)

    with pytest.raises(AssertionError, match=verdict):
        check_component(Faulty)
