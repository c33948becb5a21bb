"""`Adapter`: what a step takes, what it refuses, and what it leaves alone."""

import logging
import random
import shutil
from contextlib import nullcontext

import numpy as np
import pytest
import torch
from PIL import Image

from ouda_core import Adapter, UserError


def test_every_method_goes_on_exactly_after_a_save_and_load(each_method, fit, made, frames, same, tmp_path):
    batches = [frames[:9], frames[9:10], frames[10:19], frames[19:]]
    adapter = fit(each_method, images=True)
    fitted = adapter.state_dict()
    first = [adapter.step(batch) for batch in batches[:2]]
    adapter.save(tmp_path / "half.ouda")
    loaded = Adapter.load(tmp_path / "half.ouda", source=made / "day")
    assert same(loaded.state_dict(), adapter.state_dict())
    for batch in batches[2:]:
        assert torch.equal(loaded.step(batch), adapter.step(batch))
    assert same(loaded.state_dict(), adapter.state_dict())

    loaded.reset()
    assert same(loaded.state_dict(), fitted)
    assert torch.equal(loaded.step(batches[0]), first[0])


def test_every_method_takes_awkward_batches(each_method, fit, made, frames, tmp_path, same):
    # Fewer source samples than a batch, and a class with only one.
    for name, count in (("cat", 3), ("dog", 2), ("eel", 1)):
        (tmp_path / name).mkdir()
        for file in sorted((made / "day" / name).iterdir())[:count]:
            shutil.copy(file, tmp_path / name)
    adapter = fit(each_method, images=True, source=tmp_path)
    one_class = sorted((made / "night/dog").iterdir())
    for batch in (frames[:1], [], one_class, frames[:1] * 9, frames[1:2]):
        before = adapter.state_dict()
        probabilities = adapter.step(batch)
        assert probabilities.shape == (len(batch), 3)
        assert torch.allclose(probabilities.sum(1), torch.ones(len(batch)))
        assert same(adapter.state_dict(), before) == (not batch)


def test_all_forms_of_a_batch_of_pictures_agree(image_model, frames):
    adapter = Adapter.load(image_model)
    pixels = np.stack([np.array(Image.open(file)) for file in frames[:5]])
    tensor = torch.from_numpy(pixels).permute(0, 3, 1, 2)
    expected = adapter.predict(frames[:5])
    forms = [list(map(str, frames[:5])), list(map(Image.fromarray, pixels)), pixels, list(pixels), tensor]
    for form in (*forms, tuple(tensor), pixels[::-1][::-1]):
        assert torch.allclose(adapter.predict(form), expected, atol=1e-6)
    assert torch.allclose(adapter.predict(tensor / 255), expected, atol=0.02)
    assert torch.allclose(adapter.predict(frames[0]), expected[:1], atol=1e-6)
    assert torch.allclose(adapter.predict([pixels[0], pixels[1, :9]])[0], expected[0], atol=1e-6)


def test_all_forms_of_a_batch_of_vectors_agree(model, target):
    adapter = Adapter.load(model)
    tensor = torch.tensor(target, requires_grad=True)
    for form in (target.tolist(), target.astype(">f8"), tensor, list(tensor), tensor.double()):
        assert torch.equal(adapter.predict(form), adapter.predict(target))


@pytest.mark.parametrize(
    ("batch", "message"),
    [
        (np.full((4, 6), np.nan), "row 0 .* holds NaN"),
        (np.full((4, 6), 1e300), "finite as a float32"),
        (np.zeros((4, 5)), r"N × 6, but got \(4, 5\)"),
        (np.zeros(6), "N × 6"),
        (torch.tensor(1.0), "a batch is a tensor"),
        ([[1.0] * 6, [1.0]], "N × 6"),
        ((torch.zeros(4, 6), torch.zeros(4)), "N × 6"),
        (["a.jpg"], "holds images"),
        ({"x": 1}, "a batch is a tensor"),
        (np.full((4, 6), "a"), "real numbers"),
    ],
)
def test_a_bad_batch_of_vectors_changes_nothing(model, target, same, batch, message):
    adapter = Adapter.load(model)
    adapter.step(target)
    before = adapter.state_dict()
    with pytest.raises(UserError, match=message):
        adapter.step(batch)
    assert same(adapter.state_dict(), before)


@pytest.mark.parametrize(
    ("batch", "message"),
    [
        (np.zeros((12, 12, 3), np.uint8), "single picture"),
        (torch.zeros(3, 12, 12), "single picture"),
        (torch.full((2, 3, 12, 12), -1.5), "must be raw"),
        (np.zeros((2, 6)), "batch of images"),
        (["missing.png"], "missing.png"),
        ([Image.new("RGB", (8, 8)), 3], "mixes pictures"),
    ],
)
def test_a_bad_batch_of_pictures_is_refused(image_model, batch, message):
    with pytest.raises(UserError, match=message):
        Adapter.load(image_model).step(batch)


FAULTY = """
import torch
from ouda_core import Aligner, Entry, Memory, hookimpl

def marked(target):
    return len(target) == 7

class Explodes(Aligner):
    def setup(self, model):
        self.calls = 0
    def loss(self, target, reference):
        self.calls += 1
        return target.logits.mean() * (float("nan") if marked(target) and self.calls % 2 == 0 else 1)

class Rots(Memory):
    def setup(self, model):
        self.table = torch.zeros(100_000)
    def observe(self, model, target, answer):
        self.table += float("nan") if marked(target) else torch.rand(1)

class Raises(Rots):
    def observe(self, model, target, answer):
        self.table += torch.rand(1)
        if marked(target):
            raise KeyError("its own fault")

@hookimpl
def ouda_register():
    memories = [Entry("memory", "rots", Rots), Entry("memory", "raises", Raises)]
    return [Entry("aligner", "explodes", Explodes), *memories]
"""


@pytest.mark.parametrize(
    ("aligner", "memories", "outcome"),
    [
        (
            "explodes",
            [],
            lambda: pytest.warns(RuntimeWarning, match="the loss of `explodes` was not finite.*undone"),
        ),
        (
            "mcc",
            ["rots"],
            lambda: pytest.warns(RuntimeWarning, match="state of `rots` was not finite.*undone"),
        ),
        ("mcc", ["raises"], lambda: pytest.raises(KeyError)),
    ],
)
def test_a_failed_step_is_as_if_it_had_not_been(model, target, same, tmp_path, aligner, memories, outcome):
    (tmp_path / "faulty.py").write_text(FAULTY)
    method = {"aligners": [aligner], "memories": memories, "source_free": True, "iterations": 2}
    adapter, twin = (Adapter.load(model, method=method, plugins=[tmp_path / "faulty.py"]) for _ in range(2))
    for each in (adapter, twin):
        each.step(target[:10])
    with outcome():
        adapter.step(target[:7])
    assert same(adapter.state_dict(), twin.state_dict())
    assert torch.equal(adapter.step(target[10:]), twin.step(target[10:]))


def test_a_huge_batch_does_not_spoil_the_running_statistics(model, target, same):
    adapter = Adapter.load(model, method={"aligners": [], "source_free": True, "statistics": "batch"})
    before = adapter.state_dict()
    with pytest.warns(RuntimeWarning, match="undone"):
        adapter.step(target * 1e25)
    assert same(adapter.state_dict(), before)


def process_state():
    return (
        torch.get_rng_state().tolist(),
        np.random.get_state()[1].tolist(),
        random.getstate(),
        torch.get_num_threads(),
        torch.is_grad_enabled(),
        torch.is_inference_mode_enabled(),
        logging.root.level,
        list(logging.root.handlers),
    )


def test_the_callers_process_is_left_alone_and_does_not_matter(fit, made, target, tmp_path, monkeypatch):
    answers = []
    for seed, mode in enumerate(
        [nullcontext, torch.no_grad, torch.inference_mode, lambda: torch.autocast("cpu")]
    ):
        monkeypatch.setenv("OUDA_CACHE", str(tmp_path / f"cache-{seed}"))
        torch.manual_seed(seed)
        with mode():
            before = process_state()
            adapter = fit("dann-sfd", aligners={"dann": {"hidden": 8}})
            adapter.step(torch.tensor(target))
            adapter.reset()
            adapter.load_state_dict(adapter.state_dict())
            adapter.step(torch.tensor(target))
            adapter.save(tmp_path / f"{seed}.ouda")
            adapter = Adapter.load(tmp_path / f"{seed}.ouda", source=made / "source.npz")
            adapter.step(target)
            assert process_state() == before
        answers.append(adapter.step(target))
    assert all(torch.equal(each, answers[0]) for each in answers)


def test_predict_changes_nothing_and_remembers_the_source_model(model, target, same):
    adapter = Adapter.load(model)
    fitted = adapter.predict(target)
    adapter.step(target)
    before = adapter.state_dict()
    assert not torch.allclose(adapter.predict(target), fitted)
    assert torch.equal(adapter.predict(target, adapted=False), fitted)
    assert same(adapter.state_dict(), before)


def test_a_foreign_state_is_refused_whole(model, image_model, target, same):
    adapter = Adapter.load(model)
    adapter.step(target)
    before = adapter.state_dict()
    with pytest.raises(UserError, match="not the state"):
        adapter.load_state_dict(Adapter.load(image_model).state_dict())
    assert same(adapter.state_dict(), before)


def test_save_replaces_only_its_own_file_unasked(model, tmp_path):
    file = tmp_path / "new" / "model.ouda"
    adapter = Adapter.load(model)
    adapter.save(file)
    adapter.save(file)
    with pytest.raises(UserError, match="overwrite=True"):
        Adapter.load(model).save(file)
    Adapter.load(model).save(file, overwrite=True)
    assert list(file.parent.iterdir()) == [file]
