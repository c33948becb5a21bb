"""Several streams on one set of frozen weights."""

import pickle

import pytest
import torch

from ouda_core import Adapter, UserError


@pytest.mark.parametrize("method", ["track", "tent", "mcc-sfd", "auto"])
def test_a_fork_is_an_adapter_of_its_own(method, fit, frames, same, tmp_path):
    parent, alone = fit(method, images=True), fit(method, images=True)
    for each in (parent, alone):
        each.step(frames[:8], ids=range(8))
    before, answers, fork = parent.state_dict(), parent.predict(frames), parent.fork()
    for each in (fork, alone):
        each.learn(range(8), ["cat"] * 8)
    assert torch.equal(fork.step(frames[8:]), alone.step(frames[8:]))
    assert same(fork.state_dict(), alone.state_dict())
    assert torch.equal(fork.predict(frames), alone.predict(frames))
    assert same(parent.state_dict(), before)
    assert torch.equal(parent.predict(frames), answers)

    parent.reset()
    assert same(fork.state_dict(), alone.state_dict())
    fork.save(tmp_path / "fork.ouda")


WRITER = """
from ouda_core import Entry, Memory, hookimpl

class Writer(Memory):
    def observe(self, model, target, answer):
        model.head.bias.data += 1

@hookimpl
def ouda_register():
    return [Entry("memory", "writer", Writer)]
"""


def test_a_memory_that_writes_to_frozen_weights_has_its_own(tmp_path, same):
    (tmp_path / "writer.py").write_text(WRITER)
    method = {"memories": ["writer"], "source_free": True}
    parent = Adapter.wrap(
        torch.nn.Sequential(torch.nn.Linear(2, 2)), method=method, plugins=[tmp_path / "writer.py"]
    )
    before, fork = parent.export(), parent.fork()
    fork.step(torch.ones(1, 2))
    assert same(parent.export(), before)
    assert torch.equal(fork.export()["0.bias"], before["0.bias"] + 1)


@pytest.mark.parametrize("method", ["track", "tent"])
def test_forks_share_what_is_frozen(method, fit, frames):
    def addresses(adapter):
        engine = adapter._session.engine
        tensors = engine.trunk.layers.state_dict() | engine.live.state()
        return {key: each.data_ptr() for key, each in tensors.items() if each.ndim > 1}

    parent = fit(method, images=True)
    fork = parent.fork()
    fork.step(frames[:8])
    fork.reset()
    own = {
        key.split(".")[-1] for key, address in addresses(fork).items() if address != addresses(parent)[key]
    }
    assert own <= {"sums", "goal", "means", "squares", "forecasts"}
    assert "factor" not in own


def test_offsets_in_16_bits_answer_as_those_in_32(fit, target):
    def answers(**options):
        adapter = fit(
            {"memories": [{"name": "prototypes", "cautious": False, **options}], "source_free": True}
        )
        return torch.cat([adapter.step(target) for _ in range(10)]), adapter.state_dict()["memories.0.sums"]

    (full, _), (compact, kept) = answers(), answers(compact_above=2)
    assert kept.dtype == torch.float16
    torch.testing.assert_close(compact, full, rtol=0, atol=5e-3)


def test_lone_samples_are_learnt_from_as_one_batch(fit, frames, same):
    memories = [{"name": "prototypes", "gather": 4}]
    singly, together = (fit({"memories": memories, "source_free": True}, images=True) for _ in range(2))
    for frame in frames[:4]:
        singly.step([frame])
    together.step(frames[:4])
    assert together.state_dict()["memories.0.sums"].abs().sum() > 0
    torch.testing.assert_close(
        singly.state_dict()["memories.0.sums"], together.state_dict()["memories.0.sums"], atol=1e-2, rtol=1e-3
    )


def test_another_models_state_does_not_reach_the_parent_and_a_misfit_changes_nothing(same):
    def wrapped(method="auto"):
        return Adapter.wrap(torch.nn.Sequential(torch.nn.Linear(2, 2)), method=method)

    parent, other = wrapped(), wrapped()
    before, fork = parent.state_dict(), parent.fork()
    fork.load_state_dict(other.state_dict())
    assert same(fork.export(), other.export())
    with pytest.raises(UserError, match="not the state of an adapter like this one"):
        parent.load_state_dict(wrapped("t3a").state_dict())
    assert same(parent.state_dict(), before)


def test_an_adapter_that_draws_source_batches_can_be_pickled():
    rows, labels = torch.randn(60, 4, generator=torch.Generator().manual_seed(0)), torch.arange(60) % 3
    adapter = Adapter.fit({"source": (rows, labels), "method": "mcc"}, "backbone.iterations=2")
    assert pickle.loads(pickle.dumps(adapter)).step(rows).equal(adapter.step(rows))
