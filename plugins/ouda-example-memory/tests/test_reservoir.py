from types import SimpleNamespace

import pytest
import torch
from ouda_example_memory.reservoir import Reservoir

from ouda_core import Reference
from ouda_core.testing import parametrize_with_checks

MODEL = SimpleNamespace(classes=3, width=1, device=torch.device("cpu"))


@parametrize_with_checks([Reservoir(per_class=5)])
def test_conformance(component, check):
    check(component)


@pytest.fixture
def reservoir():
    """Fitted on 2,000 rows of class 0, then 4 of class 2. A row's only feature is its number."""
    torch.manual_seed(0)
    memory = Reservoir(per_class=200, draws=2000)
    memory.consolidate(
        MODEL,
        [
            Reference(
                features=rows[:, None].float(), logits=torch.zeros(len(rows), 3), labels=2 * (rows >= 2000)
            )
            for rows in torch.arange(2004).split(300)
        ],
    )
    return memory


def test_each_class_keeps_a_uniform_sample(reservoir):
    assert reservoir.labels.bincount().tolist() == [200, 0, 4]
    common = reservoir.features[reservoir.labels == 0]
    assert len(common.unique()) == 200
    assert common.histc(4, 0, 2000).tolist() == pytest.approx([50] * 4, abs=20)


def test_a_rare_class_is_recalled_as_often_as_a_common_one(reservoir):
    features, labels = reservoir.recall(MODEL, None)
    assert torch.equal(labels == 2, features[:, 0] >= 2000)
    assert (labels == 2).float().mean() == pytest.approx(0.5, abs=0.05)
