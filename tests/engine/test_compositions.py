"""Whatever is registered composes, or is refused with its reason."""

import json
import math
from itertools import product

import numpy as np
import pytest
import torch

from ouda_core import Adapter, UserError
from ouda_core.registry.catalogue import Registry

REGISTRY = Registry()


def light(kind, name):
    """A component's config, with its large networks and samples cut down."""
    small = {"hidden": 8, "samples": 4, "per_class": 8, "every": 8, "views": 1, "margin": 1}
    fields = REGISTRY.load(kind, name).Options.model_fields
    return {"name": name} | {key: value for key, value in small.items() if key in fields}


def pairs():
    """With and without the source where that changes the reference; otherwise in turns."""
    names = product(REGISTRY.names("aligner"), REGISTRY.names("memory"))
    for turn, (aligner, memory) in enumerate(names):
        matters = memory in ("sfd", "gmm", "ewc")
        yield from ((aligner, memory, each) for each in ((False, True) if matters else (turn % 3 == 0,)))


@pytest.mark.parametrize(("aligner_name", "memory_name", "source_free"), list(pairs()))
def test_every_pair(aligner_name, memory_name, source_free, vectors, images):
    aligner, memory = REGISTRY.load("aligner", aligner_name)(), REGISTRY.load("memory", memory_name)()
    config = images if aligner.views or aligner.transforms_pictures or memory.transforms_pictures else vectors
    config["method"] = {
        "aligners": [light("aligner", aligner_name)],
        "memories": [light("memory", memory_name)],
        "source_free": source_free,
        "iterations": 1,
    }
    reason = None
    if source_free and memory.needs_source:
        reason = f"`{memory_name}` needs source data, but `source_free` is true: use .*`gmm`"
    elif source_free and aligner.needs_reference and not memory.has("recall"):
        reason = f"`{aligner_name}` needs a reference, .* add .*`gmm`"
    if reason:
        with pytest.raises(UserError, match=reason):
            Adapter.fit(config)
        return
    adapter, batch = Adapter.fit(config), np.load(config["target"])["x"][:9]
    before = adapter.state_dict()
    for part in (batch[:8], batch[8:]):
        torch.testing.assert_close(adapter.step(part).sum(1), torch.ones(len(part)))
    after = adapter.state_dict()
    assert after["steps"] == 2
    assert any(not torch.equal(after[key], before[key]) for key in before if key.startswith("model."))


@pytest.mark.parametrize(
    ("overrides", "reason"),
    [
        (["method.memories=[gmm, gmm]"], "both recall a reference: keep one"),
        (["method.aligners=[dann]", "backbone.train=head"], "`dann` moves the features, but no part"),
        (["method.adapt=none", "method.head=frozen"], "there is a loss, but nothing may change"),
        (["method.adapt=last-stage"], "method.adapt: this backbone has no last stage"),
        (["backbone.train=last-stage"], "backbone.train: this backbone has no last stage"),
        (["backbone.embedding=linear", "method.adapt=norm"], "no normalisation layers"),
        (["backbone.bottleneck=0"], "backbone.train: the backbone has no weights within `bottleneck`"),
        (["backbone=cnn"], "`cnn` takes images"),
    ],
)
def test_what_cannot_work_is_refused(vectors, overrides, reason):
    with pytest.raises(UserError, match=reason):
        Adapter.fit(vectors, *overrides)


def test_one_step_is_the_loop_of_the_concepts_page(vectors):
    """A source batch of 2 can be drawn again from the adapter's random state."""
    optimizer = {"name": "sgd", "learning_rate": 0.1, "momentum": 0.9, "weight_decay": 0.01}
    vectors["method"] = {
        "aligners": [{"name": "mcc", "weight": 3}],
        "memories": [{"name": "sfd", "weight": 7}],
        "iterations": 3,
        "source_batch_size": 2,
        "statistics": "source",
        "source_free": False,
        "optimizer": optimizer,
    }
    adapter, twin = Adapter.fit(vectors), Adapter.fit(vectors)._session.engine
    source, batch = np.load(vectors["source"]), torch.tensor(np.load(vectors["target"])["x"][:8])
    model, mcc = twin.live.model, twin.live.aligners[0]
    inputs, labels, outputs = (
        twin.trunk(torch.tensor(source["x"])),
        torch.tensor(source["y"]),
        twin.trunk(batch),
    )
    teacher = model.embed(inputs).features.detach()
    descent = torch.optim.SGD(model.parameters(), 0.1, momentum=0.9, weight_decay=0.01, nesterov=True)
    random = torch.Generator().set_state(adapter.state_dict()["random"])
    for _ in range(3):
        rows = torch.randint(len(inputs), (2,), generator=random)
        live = model.embed(inputs[rows])
        loss = torch.nn.functional.cross_entropy(live.logits, labels[rows])
        loss += 3 * mcc.loss(model.embed(outputs), None) + 7 * (live.features - teacher[rows]).square().mean()
        descent.zero_grad()
        loss.backward()
        descent.step()
    torch.testing.assert_close(adapter.step(batch), model.embed(outputs).logits.softmax(1))


@pytest.mark.parametrize(("method", "used"), [("mcc-sfd", True), ("sdaup", False), ("source-only", False)])
def test_the_result_says_whether_the_source_was_used(run, vectors, method, used):
    assert run(vectors, f"method.name={method}").result["source_used"] is used


@pytest.mark.parametrize("method", ["mcc-sfd", "sdaup"])
def test_awkward_streams(run, vectors, tmp_path, method):
    """A class of one source sample, a source smaller than a batch, and identical samples, the last alone."""
    source = np.load(vectors["source"])
    np.savez(tmp_path / "few.npz", x=source["x"][:5], y=source["y"][:5])
    np.savez(tmp_path / "same.npz", x=source["x"][[0] * 9], y=[0] * 9)
    finished = run(
        vectors | {"source": str(tmp_path / "few.npz"), "target": str(tmp_path / "same.npz")},
        f"method.name={method}",
        "method.statistics=batch",
        "stream.batch_size=4",
    )
    assert [step["samples"] for step in finished.steps] == [4, 4, 1]
    assert finished.result["notices"] == []
    assert all(math.isfinite(loss) for step in finished.steps for loss in step["losses"].values())
    json.dumps(finished.result, allow_nan=False)
