"""A stream's first rows, of which a fleet has thousands at once."""

import numpy as np
import pytest

from ouda_core.drift.table.witness import TableWitness


@pytest.fixture(scope="module")
def witness():
    random = np.random.default_rng(0)
    return TableWitness.rehearse(random.normal(size=(1000, 12)), random.integers(2, size=1000))


@pytest.mark.parametrize(("rows", "shift", "alarms"), [(1, 0, 0), (2, 0, 0), (3, 0, 0), (4, 5, 1)])
def test_one_value_in_a_tail_sounds_no_alarm_but_several_do(witness, rows, shift, alarms):
    values = np.random.default_rng(1).normal(size=(200 * rows, 12)) + shift * np.eye(12)[0]
    records = witness.see_each([{}] * 200, values, np.arange(len(values)).reshape(200, -1).tolist())
    assert np.mean([witness.finding(each).alarm for each in records]) == pytest.approx(alarms, abs=0.01)


def test_streams_that_are_seen_together_have_their_own_records(witness):
    random, together, alone = np.random.default_rng(2), [{}] * 12, [{}] * 12
    for _ in range(6):
        owners = random.permutation(np.r_[:12, random.integers(12, size=40), [0] * 70])
        values = random.normal(size=(len(owners), 12)) + 0.2 * owners[:, None] * np.eye(12)[0]
        values[owners == 1, 1], values[owners == 2, 2] = np.nan, 50
        places = [np.flatnonzero(owners == each).tolist() for each in range(12)]
        together = witness.see_each(together, values, places)
        alone = [witness.see(record, values[own]) for record, own in zip(alone, places, strict=True)]
        for first, second in zip(together, alone, strict=True):
            assert first.keys() == second.keys()
            assert all(np.allclose(first[name], second[name], atol=1e-4) for name in first)
