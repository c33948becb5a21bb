"""Parts stay apart: in what they draw, in what they report, and in the blame for a failed step."""

import math
import pickle

import numpy as np
import pytest
import torch

from ouda_core import Adapter, UserError
from ouda_core.config.settings import OptimizerSettings
from ouda_core.engine.descent import scheduled

PLUGIN = """
import torch
from ouda_core import Aligner, Discrepancy, Entry, Memory, hookimpl

class Spread(Aligner):
    class Options(Aligner.Options):
        rows: int = 0
    def loss(self, target, reference):
        if self.options.rows not in (0, len(target)):
            return target.logits.mean()
        return (target.logits[:, None] - target.logits[None]).square().sum(2).sqrt().mean()

class Infinite(Memory):
    def penalty(self, model, target, source):
        return target.logits.mean() / 0

class Spoils(Memory):
    def adjust_gradients(self, model, recompute):
        model.head.bias.grad *= torch.nan

class Dice(Memory):
    def observe(self, model, target, answer):
        self.report(thrown=torch.rand(()), rows=len(target), lost=float("nan"))
    def learn_from_labels(self, model, rows, labels):
        self.taught = torch.rand(())

class Knob(Memory):
    class Options(Memory.Options):
        weight: float = 0.5
    def refine(self, model, target, answer):
        return self.options.weight * answer.logits

class Gap(Discrepancy):
    class Options(Discrepancy.Options):
        power: int = 2
    def __call__(self, first, second):
        return (first.mean(0) - second.mean(0)).norm() ** self.options.power

class Numeric(Discrepancy):
    def __call__(self, first, second):
        return abs(first.numpy().mean() - second.numpy().mean())

@hookimpl
def ouda_register():
    kinds = {"aligner": [Spread], "memory": [Infinite, Spoils, Dice, Knob], "discrepancy": [Gap, Numeric]}
    return [Entry(kind, each.__name__.lower(), each) for kind, own in kinds.items() for each in own]
"""
DANN = {"name": "dann", "hidden": 8}


@pytest.fixture
def config(vectors, tmp_path):
    (tmp_path / "parts.py").write_text(PLUGIN)
    return lambda **method: (
        vectors | {"plugins": [str(tmp_path / "parts.py")], "method": {"iterations": 2, **method}}
    )


def answers(config):
    adapter = Adapter.fit(config)
    return torch.cat([adapter.step(batch) for batch in np.split(np.load(config["target"])["x"], 3)])


@pytest.mark.parametrize("memories", [[], ["gmm"]], ids=str)
@pytest.mark.parametrize("idle", [DANN, {"name": "swd"}, {"name": "spread"}], ids=lambda each: each["name"])
def test_a_part_of_weight_0_changes_nothing(config, idle, memories):
    others = [{"name": "cdan", "hidden": 8}, "mcc"]
    with_it = config(aligners=[idle | {"weight": 0}, *others], memories=["dice", *memories])
    assert answers(with_it).equal(answers(config(aligners=others, memories=memories)))


def test_views_do_not_move_the_source_batches(images):
    def said(*aligners):
        return answers(images | {"method": {"aligners": aligners, "iterations": 2}})

    assert said("consistency", {"name": "consistency", "views": 2, "weight": 0}).equal(said("consistency"))


def test_draws_differ_by_step_instance_and_seed(config, run):
    runs = [run(config(memories=["dice", "dice"]), f"seed={seed}") for seed in range(2)]
    reported = [own for each in runs for step in each.steps for own in step["numbers"].values()]
    assert list(runs[0].steps[0]["numbers"]) == ["dice", "dice (2)"]
    assert len({own.pop("thrown") for own in reported}) == 12
    assert reported == [{"rows": 8, "lost": None}] * 12


def test_labels_that_come_in_two_calls_get_other_draws(config):
    adapter, taught = Adapter.fit(given := config(memories=["dice"])), set()
    adapter.step(np.load(given["target"])["x"][:2], ids=range(2))
    for each in range(2):
        adapter.learn([each], [0])
        taught.add(adapter.state_dict()["memories.0.taught"].item())
    assert len(taught) == 2


def test_two_instances_of_an_aligner_keep_their_own_loss_and_numbers(config, run):
    step = run(config(aligners=[DANN, DANN | {"weight": 100}])).steps[0]
    assert list(step["losses"]) == ["reference", "dann", "dann (2)"]
    assert step["losses"]["dann"] < 2 < 20 < step["losses"]["dann (2)"]
    assert [0 <= own["accuracy"] <= 1 for own in step["numbers"].values()] == [True, True]


@pytest.mark.parametrize("iterations", [1, 3])
@pytest.mark.parametrize(
    ("parts", "cause"),
    [
        ({"aligners": ["mcc", "spread"]}, "the gradient of `spread`"),
        ({"aligners": ["mcc"], "memories": ["infinite"]}, "the loss of `infinite`"),
        ({"aligners": ["mcc"], "memories": ["spoils"]}, "the gradient that `spoils` left"),
    ],
)
def test_a_run_whose_every_step_is_undone_fails_and_names_the_part(
    config, run, tmp_path, parts, cause, iterations
):
    with pytest.raises(UserError, match=f"every step failed.*{cause} was not finite"):
        run(config(**parts, iterations=iterations))
    assert not list(tmp_path.rglob("result.json"))


def test_a_run_counts_the_steps_that_it_lost(config, run):
    finished = run(config(aligners=[{"name": "spread", "rows": 4}]), "stream.batch_size=10")
    assert [step.get("undone") for step in finished.steps] == [None, None, True]
    assert finished.result["undone_steps"] == 1


@pytest.mark.parametrize(
    "overrides",
    [
        ["method=mcc-sfd", "method.memories.sfd=null"],
        ["method=mcc-sfd", "method.memories.0=null"],
        ["method={aligners: mcc, memories: sfd}", "method.memories.sfd=null"],
        [
            "method={aligners: [dann, mcc], memories: [sfd]}",
            "method.aligners.0=null",
            "method.memories.sfd=null",
        ],
        ["method={aligners: [dann, mcc]}", "method.aligners.0=null", "method.aligners.1.weight=1"],
    ],
)
def test_null_removes_a_part(vectors, overrides):
    assert Adapter.fit(vectors, *overrides)._session.engine.blueprint.method.label == "mcc"


def test_a_weight_that_would_do_nothing_is_refused(config):
    with pytest.raises(UserError, match=r"method.memories.0.weight: `gmm` has no penalty"):
        Adapter.fit(config(aligners=["mcc"], memories=[{"name": "gmm", "weight": 0}]))
    assert not answers(config(memories=[{"name": "knob", "weight": 2}])).equal(
        answers(config(memories=["knob"]))
    )


def test_a_stored_model_with_such_a_weight_opens(config, tmp_path, monkeypatch):
    with monkeypatch.context() as released:
        released.setattr("ouda_core.config.method._takes_weight", lambda _: True)
        Adapter.fit(config(memories=[{"name": "bank", "weight": 3}])).save(tmp_path / "old.ouda")
    Adapter.load(tmp_path / "old.ouda").save(tmp_path / "again.ouda")
    assert Adapter.load(tmp_path / "again.ouda").classes == ("0", "1", "2")


def test_a_plugins_discrepancy_is_an_aligner(config, tmp_path):
    given = config(aligners=[{"name": "gap", "power": 1, "weight": 3}], iterations=20, statistics="source")
    adapter, source, target = (
        Adapter.fit(given),
        *(np.load(given[side])["x"] for side in ("source", "target")),
    )

    def gap(**how):
        return (adapter.features(source, **how).mean(0) - adapter.features(target, **how).mean(0)).norm()

    adapter.step(target)
    assert gap() < 0.6 * gap(adapted=False)
    adapter.save(tmp_path / "model.ouda")
    loaded = Adapter.load(tmp_path / "model.ouda", plugins=given["plugins"], source=given["source"])
    assert loaded.step(target).equal(adapter.step(target))
    method = adapter._session.engine.blueprint.method
    assert pickle.loads(pickle.dumps(method)).as_config() == method.as_config()
    with pytest.raises(UserError, match=r"needs the aligner `gap` of the plugin parts\.py"):
        Adapter.load(tmp_path / "model.ouda")


@pytest.mark.parametrize(
    ("aligner", "reason"),
    [
        ("proxy-a", "`proxy-a` cannot be an aligner: ProxyA has no gradient"),
        ("numeric", "Numeric has no gradient"),
        ("h-delta-h", "it compares distributions"),
        ({"name": "mmd", "wieght": 1}, "did you mean `weight`"),
        ({"name": "mmd", "weight": -1}, "greater than or equal to 0"),
        ("corall", "did you mean `coral`"),
    ],
)
def test_a_discrepancy_that_cannot_align_is_refused(config, aligner, reason):
    with pytest.raises(UserError, match=reason):
        Adapter.fit(config(aligners=[aligner]))


@pytest.mark.parametrize(("method", "term"), [("dan", "mmd"), ("deep-coral", "coral")])
def test_the_named_methods_keep_their_discrepancy_beside_a_plugin_of_its_name(
    config, run, tmp_path, method, term
):
    given = config(name=method)
    (tmp_path / "parts.py").write_text(PLUGIN.replace("Spread", term.title()))
    steps = run(given, "stream.batch_size=1", "stream.samples=1").steps + run(given).steps
    assert all(step["losses"][f"ouda:{term}"] > 0 for step in steps[1:])
    assert "undone" not in steps[0]


@pytest.mark.parametrize(
    ("method", "expected"),
    [
        ("mcc", (20, 0.01, 1)),
        ("{name: mcc, source_free: true}", (5, 0.0004, 36)),
        ("{name: mcc, memories: [gmm], iterations: 20}", (20, 0.0001, 36)),
        ("{name: mcc, memories: [gmm], optimizer: {learning_rate: 0.01}}", (5, 0.01, 1)),
        ("shot-im", (1, 0.01, 1)),
    ],
)
def test_with_no_source_batches_the_default_step_is_small(vectors, method, expected):
    settings = Adapter.fit(vectors, f"method={method}")._session.engine.blueprint.method.settings
    found = settings.iterations, settings.optimizer.learning_rate, settings.optimizer.full_batch
    assert found == pytest.approx(expected)


@pytest.mark.parametrize(
    ("options", "shares"),
    [
        ({"schedule": "dann"}, [1, 6**-0.75, 11**-0.75, 21**-0.75]),
        ({"schedule": "cosine"}, [1, 0.5, 0, 0]),
        ({"schedule": "linear", "warm_up": 10}, [0.1, 0.3, 0, 0]),
        ({"warm_up": 10}, [0.1, 0.6, 1, 1]),
    ],
)
def test_schedules(options, shares):
    settings = OptimizerSettings(horizon=10, **options)
    assert [scheduled(settings, taken) for taken in (0, 5, 10, 20)] == pytest.approx(shares)


def test_a_schedule_goes_on_after_loading_and_starts_again_after_a_reset(config, tmp_path):
    optimizer = {"name": "adamw", "schedule": "cosine", "horizon": 4, "learning_rate": 0.1}
    adapter = Adapter.fit(given := config(aligners=["mcc"], source_free=True, optimizer=optimizer))
    first = adapter.step(batch := np.load(given["target"])["x"])
    adapter.save(tmp_path / "model.ouda")
    loaded = Adapter.load(tmp_path / "model.ouda")
    assert loaded.step(batch).equal(second := adapter.step(batch))
    assert loaded.step(batch).equal(second)
    adapter.reset()
    assert adapter.step(batch).equal(first)
    descent = adapter._session.engine.live.descent._optimizer
    assert type(descent) is torch.optim.AdamW
    assert descent.param_groups[1]["lr"] == pytest.approx(0.05 * (1 + math.cos(math.pi / 4)))


def test_features_are_what_the_head_reads(vectors, same):
    adapter, batch = Adapter.fit(vectors), np.load(vectors["target"])["x"]
    adapter.step(batch)
    before, head = adapter.state_dict(), adapter._session.engine.live.model.head
    torch.testing.assert_close(head(adapter.features(batch)).softmax(1), adapter.predict(batch))
    assert adapter.features(batch, adapted=False).equal(Adapter.fit(vectors).features(batch))
    assert adapter.features(batch[:0]).shape == (0, 8)
    assert same(adapter.state_dict(), before)
