"""Outputs, heads, norm layers and inputs as people write them."""

import json
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn.utils import parametrizations, prune

from ouda_core import Adapter, UserError

SOME = [4, 0, 2]
MASK = torch.tensor([False, True, False, True, False])


class Net(nn.Module):
    def __init__(self, finish=lambda features, logits: logits):
        super().__init__()
        self.body, self.fc = nn.Sequential(nn.Linear(4, 8), nn.BatchNorm1d(8)), nn.Linear(8, 5)
        self.finish = finish

    def forward(self, vectors):
        self.kept = features = self.body(vectors).relu()
        return self.finish(features, self.fc(features))

    def logits(self, vectors):
        return self.fc(self.body(vectors).relu())


def convolutional(norm):
    return nn.Sequential(
        nn.Conv2d(3, 8, 3), norm, nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(8, 3)
    )


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def survives_saving(adapter, module, inputs, folder):
    adapter.step(inputs)
    adapter.save(folder / "a.ouda")
    assert torch.equal(Adapter.load(folder / "a.ouda", module=module).step(inputs), adapter.step(inputs))
    (fitted := adapter.fork()).reset()
    module.load_state_dict(fitted.export())


@pytest.mark.parametrize(
    "finish",
    [
        lambda f, z: (f, z),
        lambda f, z: [z.softmax(1), f, None],
        lambda f, z: {"logits": z, "other": 2 * z},
        lambda f, z: {"out": (z.log_softmax(1),), "loss": z.sum()},
        lambda f, z: SimpleNamespace(scores=z),
    ],
)
def test_logits_are_found_in_a_tuple_or_a_dict(finish, tmp_path):
    module, inputs = Net(finish).eval(), torch.randn(12, 4)
    module(inputs)  # Leaves a kept activation with a history.
    adapter = Adapter.wrap(module)
    assert torch.allclose(adapter.predict(inputs), module.logits(inputs).softmax(1), atol=1e-6)
    survives_saving(adapter, module, inputs, tmp_path)


def test_a_second_head_is_not_taken_for_the_classifier():
    class Adversarial(Net):
        def forward(self, vectors):
            return super().forward(vectors), self.domain(self.kept)

    module = Adversarial()
    module.domain = nn.Linear(8, 2)
    with pytest.raises(UserError, match="several outputs"):
        Adapter.wrap(module)
    assert len(Adapter.wrap(module, head="fc").classes) == 5


@pytest.mark.parametrize("method", ["auto", "tent"])
@pytest.mark.parametrize(
    ("finish", "classes", "expected"),
    [
        (lambda f, z: z[:, SOME], None, lambda z: z[:, SOME]),
        (lambda f, z: (f, z[:, SOME].softmax(1)), "eac", lambda z: z[:, SOME]),
        (lambda f, z: z[:, MASK].log_softmax(1), None, lambda z: z[:, MASK]),
        (lambda f, z: z.masked_fill(MASK, -torch.inf), None, lambda z: z.masked_fill(MASK, -torch.inf)),
        (lambda f, z: (z - 1e9 * MASK).softmax(1), None, lambda z: z.masked_fill(MASK, -torch.inf)),
        (lambda f, z: z, {4: "e", 0: "a", 2: "c"}, lambda z: z[:, SOME]),
    ],
)
def test_answers_are_limited_to_some_classes(finish, classes, expected, method, tmp_path):
    module, inputs = Net(finish).eval(), torch.randn(12, 4)
    adapter = Adapter.wrap(module, classes=classes, method=method)
    assert torch.allclose(adapter.predict(inputs), expected(module.logits(inputs)).softmax(1), atol=1e-6)
    assert classes is None or adapter.classes == ("e", "a", "c")
    survives_saving(adapter, module, inputs, tmp_path)


def test_limited_and_repeated_classes_from_the_command_line(own_code, cli, made, rows):
    module = own_code["Net"]().eval()
    torch.save(module.state_dict(), "w.pt")
    fit = ("fit", "backbone=module", "backbone.factory=mine:Net", "backbone.weights=w.pt")
    cli(*fit, "backbone.classes={2: eel, 0: cat}", "--out", "fitted.ouda")
    Adapter.wrap(module, classes={2: "eel", 0: "cat"}, factory="mine:Net").save("wrapped.ouda")
    np.save("x.npy", inputs := np.load(made / "target.npz")["x"])
    expected = [("eel", "cat")[each] for each in module(torch.tensor(inputs))[:, [2, 0]].argmax(1)]
    for name in ("fitted", "wrapped"):
        cli("predict", f"{name}.ouda", "x.npy", "--allow-code", "--out", f"{name}.csv")
        assert [row["prediction"] for row in rows(f"{name}.csv")] == expected
    cli(*fit, "backbone.classes=[crane, cat, crane]", "--out", "twice.ouda")
    assert Adapter.load("twice.ouda", module=module).classes == ("crane (0)", "cat", "crane (2)")


def test_classes_of_one_name_are_told_apart():
    adapter = Adapter.wrap(Net(), classes={0: "crane", 1: "cat", 4: "crane"})
    assert adapter.classes == ("crane (0)", "cat", "crane (4)")
    assert "`crane (4)`" in adapter.notices[0]
    with pytest.raises(UserError, match="positions from 0 to 4"):
        Adapter.wrap(Net(), classes={0: "a", 5: "b"})


@pytest.mark.filterwarnings("ignore:.*weight_norm")
@pytest.mark.parametrize("method", ["auto", {"name": "tent", "adapt": "all", "head": "train"}])
@pytest.mark.parametrize(
    "change",
    [
        nn.utils.weight_norm,
        parametrizations.weight_norm,
        nn.utils.spectral_norm,
        lambda layer: prune.l1_unstructured(layer, "weight", 0.3),
    ],
)
def test_weights_that_are_computed_from_others(change, method, tmp_path):
    module, inputs = convolutional(nn.BatchNorm2d(8)), torch.randn(12, 3, 8, 8)
    change(module[0]), change(module[-1])
    module(inputs)
    adapter = Adapter.wrap(module.eval(), shape=(3, 8, 8), method=method)
    assert torch.allclose(adapter.predict(inputs), module(inputs).softmax(1), atol=1e-5)
    survives_saving(adapter, module, inputs, tmp_path)


class Squeezes(nn.Module):
    def __init__(self, after):
        super().__init__()
        self.maps, self.after, self.fc = convolutional(nn.BatchNorm2d(8))[:4], after, nn.Linear(8, 3)

    def forward(self, images):
        return self.fc(self.after(self.maps(images).squeeze()))


@pytest.mark.parametrize(
    "after", [nn.Identity(), nn.BatchNorm1d(8), lambda x: x / x.norm(dim=1, keepdim=True)]
)
def test_a_forward_pass_that_differs_on_a_batch_of_one(after):
    module, inputs = Squeezes(after).eval(), torch.randn(33, 3, 8, 8)
    adapter = Adapter.wrap(module, source=(inputs, torch.arange(33) % 3), method="mixed")
    assert torch.allclose(adapter.predict(inputs[:1]), module(inputs)[:1].softmax(1), atol=1e-5)
    assert adapter.step(inputs[:1]).shape == (1, 3)
    state = adapter.state_dict()
    assert state["memories.0.baseline.samples:number"] == 33
    assert state["memories.0.weight:number"] == pytest.approx(1, abs=0.02)


class TakesSeveral(nn.Module):
    def __init__(self):
        super().__init__()
        self.maps, self.shops, self.fc = (
            convolutional(nn.BatchNorm2d(8))[:5],
            nn.Embedding(4, 2),
            nn.Linear(11, 3),
        )

    def forward(self, image, age, shop=None):
        shops = self.shops(torch.zeros_like(age).long() if shop is None else shop)
        return self.fc(torch.cat([self.maps(image), age[:, None], shops], 1))


class TakesDict(TakesSeveral):
    def forward(self, batch):
        return super().forward(batch["image"], batch["age"], batch.get("shop"))


@pytest.mark.parametrize("method", ["auto", "tent"])
@pytest.mark.parametrize("kind", [TakesSeveral, TakesDict])
def test_a_dict_of_tensors(kind, method, tmp_path):
    module = kind().eval()
    batch = {"image": torch.randn(12, 3, 8, 8), "age": torch.randn(12), "shop": torch.arange(12) % 4}
    source = [
        {key: each[row] for key, each in batch.items()} | {"file": "a", "label": row % 3} for row in range(12)
    ]
    adapter = Adapter.wrap(module, source=source, method=method)
    assert torch.allclose(adapter.predict(batch), TakesSeveral.forward(module, **batch).softmax(1), atol=1e-5)
    floats = Adapter.wrap(module, shape={"image": (3, 8, 8), "age": ()}, method=method)
    expected = TakesSeveral.forward(module, batch["image"], batch["age"]).softmax(1)
    assert torch.allclose(floats.predict(batch), expected, atol=1e-5)
    survives_saving(adapter, module, batch, tmp_path)
    for wrong, message in [
        (batch["image"], "takes a dict with `image`, `age`, `shop`"),
        (batch | {"age": batch["age"][:5]}, "has 5 samples"),
        (batch | {"age": batch["age"] * torch.nan}, "NaN"),
        (batch | {"image": batch["image"][0]}, r"of shape \(3, 8, 8\)"),
        (batch | {"shop": batch["age"]}, "whole numbers"),
    ]:
        with pytest.raises(UserError, match=message):
            adapter.step(wrong)


def cleared():
    norm = nn.BatchNorm2d(8)
    norm.running_mean = norm.running_var = None
    return norm


@pytest.mark.parametrize("method", ["auto", "tent"])
@pytest.mark.parametrize("make", [cleared, lambda: nn.BatchNorm2d(8, track_running_stats=False)])
def test_batch_norm_without_statistics_answers_as_the_module_does_and_says_so(make, method):
    # So large that a CPU would take them in pieces.
    module, inputs = convolutional(make()).eval(), torch.randn(6, 3, 224, 224) + torch.randn(6, 3, 1, 1)
    adapter = Adapter.wrap(module, method=method)
    assert "depends on the rest of its batch" in adapter.notices[0]
    assert torch.allclose(adapter.predict(inputs), module(inputs).softmax(1), atol=1e-5)
    assert torch.allclose(adapter.predict(inputs[:1]), module(inputs[:1]).softmax(1), atol=1e-5)
    assert adapter.step(inputs[:1]).shape == (1, 3)


def test_a_lone_vector_is_refused_where_batch_norm_leaves_nothing_of_it():
    module = nn.Sequential(nn.Linear(4, 8), nn.BatchNorm1d(8, track_running_stats=False), nn.Linear(8, 3))
    adapter, inputs = Adapter.wrap(module, method="tent"), torch.randn(12, 4)
    assert torch.allclose(adapter.step(inputs), module(inputs).softmax(1), atol=1e-2)
    with pytest.raises(UserError, match="two or more samples"):
        adapter.step(inputs[:1])


class FrozenNorm(nn.Identity):
    pass


@pytest.mark.parametrize(
    ("norm", "method", "message"),
    [
        (nn.BatchNorm2d(8, affine=False), "tent", r"\(BatchNorm2d\) have no scale or shift"),
        (FrozenNorm(), "tent", r"\(FrozenNorm\) have no scale or shift"),
        (nn.Identity(), "tent", "has no normalisation layers"),
        (nn.BatchNorm2d(8, track_running_stats=False), "bn", "keeps no statistics"),
        (nn.GroupNorm(2, 8), "bn", r"\(GroupNorm\) are no batch norm"),
        (nn.Identity(), "bn", "has no batch norm"),
    ],
)
def test_messages_about_norm_layers_are_true(norm, method, message):
    with pytest.raises(UserError, match=message):
        Adapter.wrap(convolutional(norm), shape=(3, 8, 8), method=method)


NETS = """
import torch
from torch import nn

def end(*layers):
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(8, 2))

def signal():
    return end(nn.Conv1d(6, 8, 3), nn.BatchNorm1d(8), nn.AdaptiveAvgPool1d(1))

def spectrogram():
    return end(nn.Conv2d(2, 8, 3), nn.AdaptiveAvgPool2d(1))

def volume():
    return end(nn.Conv3d(1, 8, 3), nn.BatchNorm3d(8), nn.AdaptiveAvgPool3d(1))
"""


@pytest.mark.parametrize(
    ("name", "shape"), [("signal", [6, 26]), ("spectrogram", [2, 9, 3]), ("volume", [1, 5, 5, 5])]
)
def test_signals_and_volumes_reach_the_module_as_they_are(name, shape, own_code, cli, rows, made):
    Path("mine.py").write_text(NETS)
    exec(NETS, makers := {})
    torch.save((module := makers[name]().eval()).state_dict(), "w.pt")
    kind = np.float64 if name == "spectrogram" else np.int16
    x, y = np.random.default_rng(0).integers(-9, 9, (20, *shape)).astype(kind), np.arange(20) % 2
    np.savez("source.npz", x=x, y=y)
    np.save("new.npy", x.astype(np.float32))
    np.save("wrong.npy", x[:, :1, :1])
    np.save("bytes.npy", x.astype(np.uint8))
    expected = module(torch.tensor(x).float()).softmax(1)
    backbone = {"name": "module", "factory": f"mine:{name}", "weights": "w.pt", "shape": shape}
    Path("own.yaml").write_text(json.dumps({"backbone": backbone, "source": "source.npz"}))

    assert "pictures" not in cli("fit", "own.yaml", "--out", "a.ouda").out
    cli("predict", "a.ouda", "source.npz", "--allow-code", "--probabilities", "--out", "a.csv")
    assert torch.allclose(
        torch.tensor([float(row["p(1)"]) for row in rows("a.csv")]), expected[:, 1], atol=1e-5
    )
    adapt = ("adapt", "a.ouda", "--allow-code", "--overwrite", "--out", "b.csv")
    cli(*adapt, "new.npy")
    assert [row["source_prediction"] for row in rows("b.csv")] == list(map(str, expected.argmax(1).tolist()))
    for file, message in (
        ("wrong.npy", "shape"),
        ("bytes.npy", "give floats"),
        (made / "frames", "preprocessing"),
    ):
        assert message in cli(*adapt, file, status=2).err
    cli("run", "own.yaml", "target=source.npz", "--out", "run")
    assert "shape" in cli("run", "own.yaml", "target=wrong.npy", "--out", "other", status=2).err
    in_memory = Adapter.fit({"backbone": backbone, "source": (x, y)})
    assert torch.allclose(in_memory.predict(x), expected, atol=1e-5)
