"""Several streams on one set of frozen weights."""

import pytest
import torch


@pytest.mark.parametrize("method", ["track", "tent", "mcc-sfd", "auto"])
def test_a_fork_is_an_adapter_of_its_own(method, fit, frames, same, tmp_path):
    parent, alone = fit(method, images=True), fit(method, images=True)
    for each in (parent, alone):
        each.step(frames[:8], ids=range(8))
    before, weights, fork = parent.state_dict(), parent.export(), parent.fork()
    for each in (fork, alone):
        each.learn(range(8), ["cat"] * 8)
    assert torch.equal(fork.step(frames[8:]), alone.step(frames[8:]))
    assert same(fork.state_dict(), alone.state_dict())
    assert same(fork.export(), alone.export())
    assert same(parent.state_dict(), before)
    assert same(parent.export(), weights)

    parent.reset()
    assert same(fork.state_dict(), alone.state_dict())
    fork.save(tmp_path / "fork.ouda")


@pytest.mark.parametrize("method", ["track", "tent"])
def test_forks_share_what_is_frozen(method, fit, frames):
    def addresses(adapter):
        engine = adapter._engine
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
