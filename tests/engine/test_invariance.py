"""What must not change a result."""

import numpy as np
import pytest
import torch

from ouda_core import Adapter, UserError

# Between them: dropout, source batches, recalled samples, random directions and moving statistics.
METHODS = {
    "adversarial": {
        "aligners": [{"name": "cdan", "hidden": 8, "ramp": 0}],
        "memories": ["sfd", {"name": "ewc", "online": True, "samples": 8}],
        "statistics": "batch",
        "iterations": 2,
    },
    "recalled": {"name": "sdaup", "statistics": "running", "optimizer": "adam", "iterations": 2},
    "default": "auto",
}


@pytest.fixture(params=METHODS)
def config(request, vectors):
    return vectors | {"method": METHODS[request.param]}


def test_target_labels_change_no_prediction(run, config, tmp_path):
    target = np.load(config["target"])
    np.savez(tmp_path / "permuted.npz", x=target["x"], y=np.random.default_rng(0).permutation(target["y"]))
    np.savez(tmp_path / "unlabelled.npz", x=target["x"])
    plain = run(config)
    permuted, unlabelled = (
        run(config, f"target={tmp_path / name}.npz") for name in ("permuted", "unlabelled")
    )
    plain.assert_same_as(permuted)
    plain.assert_same_as(unlabelled)
    assert permuted.result["recall"] != plain.result["recall"]
    assert "accuracy" not in unlabelled.result


def test_watching_changes_nothing(run, config, data):
    unwatched = run(config, "evaluate_every=0", "snapshots=[]")
    watched = run(
        config,
        "evaluate_every=1",
        "snapshots=[0, 1, 2, 3]",
        "monitor=[swd, mmd]",
        f"test={data / 'test.npz'}",
        "checkpoint_seconds=0",
    )
    unwatched.assert_same_as(watched)
    assert ["accuracy" in step for step in unwatched.steps] == [False, False, True]
    assert all("accuracy" in step for step in watched.steps)


def test_the_seed_alone_decides(run, config):
    torch.manual_seed(1)
    callers = torch.get_rng_state()
    first = run(config, "cache=false")
    assert torch.equal(torch.get_rng_state(), callers)
    torch.manual_seed(2)
    first.assert_same_as(run(config, "cache=false"))
    assert run(config, "seed=1").predictions != first.predictions


def test_a_resolved_config_gives_its_run_again(run, config):
    first = run(config, "seed=3")
    again = run(first.folder / "config.yaml")
    first.assert_same_as(again)
    assert (again.folder / "config.yaml").read_text() == (first.folder / "config.yaml").read_text()


@pytest.mark.parametrize("train", ["bottleneck", "all"])
def test_the_cache_changes_nothing(run, images, train, tmp_path, monkeypatch):
    monkeypatch.setenv("OUDA_CACHE", str(tmp_path / "cache"))
    images["backbone"]["train"] = train
    uncached = run(images, "cache=false")
    assert not (tmp_path / "cache").exists()
    cold, warm = run(images), run(images)
    uncached.assert_same_as(cold)
    uncached.assert_same_as(warm)


def test_predict_answers_each_sample_on_its_own(each_method, images):
    adapter = Adapter.fit(images, f"method.name={each_method}", "method.iterations=1")
    samples = np.load(images["target"])["x"]
    adapter.step(samples[:12])
    state, together = adapter.state_dict(), adapter.predict(samples)
    by_class = together.argmax(1).argsort().numpy()
    torch.testing.assert_close(adapter.predict(samples[by_class]), together[by_class], rtol=0, atol=1e-4)
    pieces = [adapter.predict(piece) for piece in np.split(samples, [1, 2, 11])]
    torch.testing.assert_close(torch.cat(pieces), together, rtol=0, atol=1e-4)
    torch.testing.assert_close(adapter.state_dict(), state, rtol=0, atol=0)


def test_empty_and_refused_batches_leave_the_state(vectors):
    adapter = Adapter.fit(vectors)
    state = adapter.state_dict()
    assert adapter.step(np.zeros((0, 6))).shape == (0, 3)
    for batch in (np.full((2, 6), np.nan), np.zeros((2, 5))):
        with pytest.raises(UserError):
            adapter.step(batch)
    torch.testing.assert_close(adapter.state_dict(), state, rtol=0, atol=0)
