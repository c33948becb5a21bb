import numpy as np
import pytest

import ouda_core
from ouda_core import TargetLayout
from ouda_plugins.streams.continual import Continual
from ouda_plugins.streams.dirichlet import Dirichlet
from ouda_plugins.streams.longtail import Longtail
from ouda_plugins.streams.sorted import Sorted

LABELS = np.arange(1200) % 6
TARGET = TargetLayout(domains=np.zeros(1200, int), labels=LABELS)


def rows_of(stream):
    return np.concatenate([each.rows for each in stream.deliveries(TARGET, np.random.default_rng(0))])


def test_sorted_gives_each_class_in_one_run():
    rows = rows_of(Sorted())
    assert sorted(rows) == list(range(1200))
    assert np.count_nonzero(np.diff(LABELS[rows])) == 5


@pytest.mark.parametrize(("alpha", "least", "most"), [(0.01, 0.4, 1), (1000, 0.13, 0.2)])
def test_a_small_alpha_makes_bursts(alpha, least, most):
    rows = rows_of(Dirichlet(alpha=alpha))
    assert sorted(rows) == list(range(1200))
    assert least < np.mean(np.diff(LABELS[rows]) == 0) < most


def test_longtail_shrinks_geometrically_and_leaves_classes_out():
    rows = rows_of(Longtail(ratio=8, missing=1 / 3))
    assert len(set(rows)) == len(rows)
    assert sorted(np.bincount(LABELS[rows], minlength=6)) == [0, 0, 25, 50, 100, 200]


@pytest.mark.parametrize("reset", [False, True])
def test_continual_visits_the_targets_in_turn(reset):
    target = TargetLayout(domains=np.array([0, 0, 0, 1, 1]))
    plan = list(Continual(rounds=2, reset=reset, batch_size=2).deliveries(target, np.random.default_rng(0)))
    assert [target.domains[each.rows].tolist() for each in plan] == [[0, 0], [0], [1, 1]] * 2
    assert [each.reset for each in plan] == [False, False, reset, reset, False, reset]


def test_a_continual_run_scores_each_visit_and_the_earlier_domains(world, tmp_path):
    for name, shift in [("source", 0), ("near", 0), ("far", 3)]:
        labels = np.arange(80) % 10
        np.savez(tmp_path / name, x=world.draw(labels, shift), y=labels)
    config = {
        "source": str(tmp_path / "source.npz"),
        "target": [str(tmp_path / "near.npz"), str(tmp_path / "far.npz")],
        "backbone": {"iterations": 50, "bottleneck": 32},
        "stream": {"name": "continual", "rounds": 2},
        "method": "source-only",
    }
    visits = ouda_core.run(config, out=tmp_path / "run")["visits"]
    assert [(visit["domain"], visit["samples"]) for visit in visits] == [(0, 80), (1, 80)] * 2
    near, far = (visit["accuracy"]["online"] for visit in visits[:2])
    assert near > far
    assert visits[0]["domain_accuracy"] == pytest.approx({"0": near})
    assert visits[1]["domain_accuracy"] == pytest.approx({"0": near, "1": far})
