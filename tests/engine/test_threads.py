"""Adapters that several threads call at once."""

import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from threading import Barrier, BrokenBarrierError

import pytest
import torch
from torch import nn

from ouda_core import Adapter
from ouda_core.serving.monitors.changes import Changes


@pytest.fixture
def in_threads():
    before = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    with ThreadPoolExecutor(4) as pool:
        yield lambda work, items: list(pool.map(work, items))
    sys.setswitchinterval(before)


def test_answers_do_not_meet_the_hooks_of_another_thread(in_threads):
    torch.manual_seed(0)
    layers = nn.Conv1d(2, 4, 3), nn.BatchNorm1d(4), nn.Flatten(), nn.Linear(24, 3)
    adapter, batch = (
        Adapter.wrap(nn.Sequential(*layers), shape=(2, 8), method="mixed"),
        torch.randn(36, 2, 8) + 3,
    )
    adapter.step(batch)
    expected = [adapter.predict(batch, adapted=each) for each in (False, True)]
    assert not torch.allclose(*expected, atol=0.05)
    answers = in_threads(lambda call: adapter.predict(batch, adapted=bool(call % 2)), range(200))
    assert all(map(torch.equal, answers, expected * 100))


def test_adapters_do_not_draw_each_others_random_numbers(in_threads, model, target):
    def stream(_):
        adapter = Adapter.load(model)
        return torch.cat([adapter.step(target) for _ in range(5)])

    expected, state = stream(0), torch.get_rng_state()
    assert all(torch.equal(each, expected) for each in in_threads(stream, range(4)))
    assert torch.equal(torch.get_rng_state(), state)


def test_steps_on_one_adapter_take_turns(in_threads, model, target, same):
    shared, alone = Adapter.load(model), Adapter.load(model)
    in_threads(shared.step, [target] * 12)
    for _ in range(12):
        alone.step(target)
    assert same(shared.state_dict(), alone.state_dict())


@pytest.mark.parametrize("method", ["track", "tent"])
def test_mixed_calls_leave_the_state_of_the_steps_alone(method, in_threads, fit, frames, same, tmp_path):
    shared, alone = fit(method, images=True), fit(method, images=True)
    calls = [
        lambda: shared.step(frames[:9]),
        lambda: shared.predict(frames[:3]),
        lambda: shared.save(tmp_path / "m.ouda"),
        lambda: shared.fork().step(frames[9:]),
        shared.health,
    ]
    in_threads(lambda call: call(), calls * 4)
    for _ in range(4):
        alone.step(frames[:9])
    assert same(shared.state_dict(), alone.state_dict())


class Meeting(nn.Module):
    """Tells whether a second thread comes in while the first is here."""

    barrier = None

    def __init__(self, habit):
        super().__init__()
        self.habit, self.kept = habit, {}

    def forward(self, values):
        if self.habit == "keeps":
            self.kept["last"] = values
        if self.habit == "draws":
            torch.rand(1)
        if self.barrier:
            with suppress(BrokenBarrierError):
                self.barrier.wait()
        return values


@pytest.mark.parametrize(
    ("method", "habit", "together"),
    [
        ("mixed", None, True),
        ("tent", None, True),
        ("mixed", "keeps", False),
        ("mixed", "draws", False),
        ({"name": "tent", "memories": ["restore"]}, None, False),
    ],
)
def test_forks_run_side_by_side_where_that_is_safe(method, habit, together, in_threads, monkeypatch):
    layers = nn.Conv1d(2, 4, 3), Meeting(habit), nn.BatchNorm1d(4), nn.Flatten(), nn.Linear(24, 3)
    adapter, batches = (
        Adapter.wrap(nn.Sequential(*layers), shape=(2, 8), method=method),
        torch.randn(2, 9, 2, 8),
    )
    expected, state = [adapter.fork().step(each) for each in batches], torch.get_rng_state()
    pairs = [(adapter.fork(), each) for each in batches]
    barrier = Barrier(2, timeout=60 if together else 0.1)
    with monkeypatch.context() as patch:
        patch.setattr(Meeting, "barrier", barrier)
        patch.setattr(Changes, "see", lambda *_: None)  # Forks ask the source model in turn.
        assert all(map(torch.equal, in_threads(lambda pair: pair[0].step(pair[1]), pairs), expected))
    assert barrier.broken != together
    assert torch.equal(torch.get_rng_state(), state)


def test_an_export_waits_for_the_steps_of_forks(in_threads):
    layers = nn.Conv1d(2, 4, 3), nn.BatchNorm1d(4), nn.Flatten(), nn.Linear(24, 3)
    adapter, batch = (
        Adapter.wrap(nn.Sequential(*layers), shape=(2, 8), method={"memories": []}),
        torch.randn(9, 2, 8),
    )
    expected, fork = adapter.predict(batch), adapter.fork()
    calls = [adapter.export, lambda: torch.testing.assert_close(fork.step(batch), expected)]
    in_threads(lambda call: call(), calls * 60)
