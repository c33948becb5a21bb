"""Each check of a backbone, a stream, a dataset or a discrepancy catches its fault."""

import itertools
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

from ouda_core import Backbone, Dataset, Delivery, Discrepancy, InputSpec, Network, Samples, Stream, UserError
from ouda_core.testing import check_component
from ouda_core.testing.conformance import checks_for


class Apply(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, values):
        return self.function(values)


def backbone(change=lambda **_: {}, width=12, **members):
    def build(self, inputs, classes, *, load_weights):
        if inputs.shape != (width,):
            raise UserError(f"it takes {width} numbers")
        parts = {"bottleneck": nn.Linear(width, 6), "head": nn.Linear(6, classes)}
        return Network(**parts | change(load_weights=load_weights))

    return type("Faulty", (Backbone,), {"build": build, **members})()


def with_parts(**parts):
    return backbone(lambda **_: parts)


def numpy_head(**_):
    head = nn.Linear(6, 3)
    head.bias.data = torch.tensor(np.random.rand(3), dtype=torch.float32)
    return {"head": head}


def unsaved_scale(self, network, source):
    scale = next(iter(source)).std()
    network.body = Apply(lambda values: values / scale)


def stream(deliveries, **members):
    return type("Faulty", (Stream,), {"deliveries": deliveries, **members})()


def rows(function, **members):
    return stream(lambda self, target, random: self.in_batches(function(target)), **members)


def dataset(read, **members):
    return type("Faulty", (Dataset,), {"read": lambda self: read(), **members})()


class Careless(Dataset):
    class Options(Dataset.Options):
        path: Path = Path("vectors.npy")

    @classmethod
    def recognises(cls, path):
        return path.read_text().startswith("#")

    def read(self):
        return Samples(inputs=np.load(self.options.path))


def discrepancy(function, *axioms):
    members = {"__call__": lambda self, a, b: function(a, b), "axioms": frozenset(axioms)}
    return type("Faulty", (Discrepancy,), members)()


def apart(a, b):
    return (a.mean(0) - b.mean(0)).norm()


EYE = np.eye(2)
FAULTS = {
    "gives_features_and_logits": [
        (with_parts(head=nn.Linear(6, 10)), "`classes` finite logits"),
        (with_parts(head=nn.Linear(7, 3)), "run in turn"),
        (with_parts(body=nn.Unflatten(1, (1, 12))), "Flatten"),
        (backbone(width=5), "refuses every input.*takes 5 numbers"),
        (backbone(lambda **_: 1 / 0), "ZeroDivisionError.*UserError"),
    ],
    "trains_where_it_says": [
        (with_parts(bottleneck=Apply(lambda values: values[:, :6])), "Give `train` a default"),
        (with_parts(head=nn.Sequential(Apply(torch.detach), nn.Linear(6, 3))), "reaches the encoder"),
    ],
    "same_seed_same_weights": [(backbone(numpy_head), "`head.bias`")],
    "network_survives_saving": [
        (backbone(calibrate=unsaved_scale), "buffers"),
        (backbone(lambda load_weights: {"body": nn.LayerNorm(12)} if load_weights else {}), "same layers"),
    ],
    "prepares_its_batches": [
        (with_parts(prepare=torch.tensor), "no `example`"),
        (with_parts(prepare=list, example=[[0.0] * 12]), "into a float tensor"),
        (with_parts(prepare=torch.tensor, example=[[0.0] * 12]), "Raise a `UserError`"),
        (with_parts(prepare=lambda _: torch.ones(1, 12), example="any"), "Raise a `UserError`"),
        (with_parts(prepare=lambda _: torch.rand(1, 12), example="any"), "two results"),
    ],
    "answers_each_sample_on_its_own": [
        (with_parts(body=Apply(lambda values: values - values.mean(0))), "rest of its batch"),
        (with_parts(body=Apply(torch.squeeze)), "rest of its batch"),
    ],
    "parts_do_not_modify_their_input": [(with_parts(last_stage=nn.ReLU(inplace=True)), "`last_stage`")],
    "augment_gives_seeded_views": [
        (with_parts(augment=lambda batch: batch.add_(1)), "changes its input"),
        (with_parts(augment=lambda batch: batch[:1]), "Keep the shape"),
        (with_parts(augment=lambda batch: batch + np.random.rand()), "global generator"),
    ],
    "delivers_rows_of_the_target": [
        (rows(lambda target: np.arange(len(target)) + 1), r"len\(target\)"),
        (rows(lambda target: np.ones(len(target))), "integers"),
        (rows(lambda target: np.arange(len(target.labels))), "needs_labels"),
        (rows(lambda target: []), "no sample"),
        (stream(lambda self, target, random: [Delivery(np.arange(len(target)))]), "batch_size"),
        (stream(lambda *_: itertools.repeat(Delivery(np.zeros(1, int)))), "does not end"),
        (stream(lambda *_: [np.zeros(1, int)]), r"Delivery\(rows\)"),
    ],
    "same_generator_same_plan": [(rows(lambda target: np.random.permutation(len(target))), "`random`")],
    "layout_is_not_modified": [
        (rows(lambda target: target.labels.sort() or [], needs_labels=True), "labels")
    ],
    "reads_well_formed_samples": [
        (dataset(lambda: EYE), "Return `Samples`"),
        (dataset(lambda: Samples(inputs=EYE, labels=np.array([1, 2]), classes=["a", "b"])), "position"),
        (dataset(lambda: Samples(inputs=EYE, notes="skipped one")), "`notes`"),
        (dataset(lambda: Samples(inputs=[Path("missing.png")])), "missing.png"),
    ],
    "reads_the_same_twice": [(dataset(lambda: Samples(inputs=np.random.rand(3, 2))), "shuffling")],
    "a_missing_path_is_a_user_error": [(Careless(), "FileNotFoundError.*UserError")],
    "recognises_only_its_own": [
        (Careless(), "Return False"),
        (dataset(None, recognises=lambda self, path: True), "claims"),
        (dataset(None, recognises=lambda self, path: False), "path: Path"),
    ],
    "compares_samples_of_any_size": [
        (discrepancy(lambda a, b: (a - b).norm()), "12 and 7 rows"),
        (discrepancy(lambda a, b: a.std() - b.std(0).mean()), "min_rows"),
    ],
    "samples_are_not_modified": [(discrepancy(lambda a, b: a.sub_(b.mean(0)).norm()), "`first`")],
    "gradient_is_finite": [
        (discrepancy(lambda a, b: (a[:, None] - a).square().sum(2).sqrt().mean()), "root")
    ],
    "names_are_spelt_right": [(backbone(trained_fro=lambda self, inputs: None), "`trained_for`")],
    "same_seed_same_distance": [(discrepancy(lambda a, b: apart(a, b) * np.random.rand()), "fixed seed")],
    "triangle": [(discrepancy(lambda a, b: apart(a, b) ** 2, "triangle"), "take its root")],
}


@pytest.mark.filterwarnings("ignore:std")
@pytest.mark.parametrize(
    ("name", "component", "advice"),
    [pytest.param(name, *case, id=name) for name, cases in FAULTS.items() for case in cases],
)
def test_the_fault_is_caught(name, component, advice):
    (check,) = [each for each in checks_for(component) if each.name == name]
    with pytest.raises(AssertionError, match=f"(?s)fails `{name}`.*{advice}"):
        check(component)


def test_every_check_has_a_fault():
    everything = [backbone(), rows(None), Careless(), discrepancy(apart, "triangle")]
    names = {check.name for each in everything for check in checks_for(each)}
    assert names == {*FAULTS, "options_survive_a_config"}


def test_a_backbone_that_prepares_its_own_batches_passes():
    def lengths(words):
        if not isinstance(words, list):
            raise UserError("a batch is a list of words")
        return torch.eye(12)[[len(word) for word in words]]

    assert "prepares_its_batches" in check_component(with_parts(prepare=lengths, example=["a", "few"]))


def test_a_backbone_is_checked_on_the_inputs_that_are_given():
    assert check_component(backbone(width=5), inputs=InputSpec(kind="vectors", shape=(5,)))
