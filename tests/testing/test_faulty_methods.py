"""Each check of a memory or an aligner catches its fault and says what to change, and spares sound ones."""

import itertools
import random
from typing import ClassVar

import faiss
import numpy as np
import pytest
import torch
from torch import nn

from ouda_core import Aligner, Dataset, Memory, Notice, UserError
from ouda_core.interfaces.state import Stateful
from ouda_core.testing import check_component, parametrize_with_checks
from ouda_core.testing.conformance import checks_for


def memory(**members):
    return type("Faulty", (Memory,), members)()


def aligner(loss, **members):
    return type(
        "Faulty", (Aligner,), {"loss": lambda self, target, reference: loss(target, reference), **members}
    )()


def penalty(function, **members):
    return memory(penalty=lambda self, model, target, source: function(target, source), **members)


def recall(function):
    return memory(
        recall=lambda self, model, target: function(target.features.detach(), target.logits.argmax(1))
    )


def refine(function):
    return memory(refine=lambda self, model, target, answer: function(answer.logits))


def keeping(name, start, update, read=lambda value: 0, **members):
    """A memory with one attribute, which `observe` updates and which shifts the first logit."""
    return memory(
        setup=lambda self, model: setattr(self, name, start()),
        observe=lambda self, model, target, answer: setattr(self, name, update(getattr(self, name), target)),
        refine=lambda self, model, target, answer: (
            answer.logits + torch.eye(4)[0] * read(getattr(self, name))
        ),
        **members,
    )


def learning(name, **members):
    """Keeps every label, and shifts the first logit by their count."""
    return memory(
        setup=lambda self, model: setattr(self, name, torch.empty(0)),
        learn_from_labels=lambda self, model, _, labels: setattr(
            self, name, torch.cat([getattr(self, name), labels])
        ),
        refine=lambda self, model, target, answer: answer.logits + torch.eye(4)[0] * len(getattr(self, name)),
        **members,
    )


def growing(keep, capacity):
    return keeping(
        "bank",
        lambda: torch.empty(0, 8),
        lambda bank, target: keep(bank, target.features),
        capacity=lambda self, model: capacity,
    )


class LateModule(Memory):
    def consolidate(self, model, source):
        self.probe = nn.Linear(2, 2)


class KeepsGraph(Memory):
    def penalty(self, model, target, source):
        self.last = target.features.mean()
        return self.last


class TwoCounters(Memory):
    def setup(self, model):
        self._steps, self._rows, self._harmless = 0, 0, 1

    def observe(self, model, target, answer):
        self._steps, self._rows = self._steps + 1, self._rows + len(target)
        return Notice(f"{self._steps} {self._rows}")


class NestedCounter(Memory):
    def setup(self, model):
        self.tracker = Stateful()
        self.tracker.layer = nn.Identity()
        self.tracker.layer.seen = torch.zeros(())

    def observe(self, model, target, answer):
        self.tracker.layer.seen += 1
        return Notice(str(self.tracker.layer.seen))


class CountsInRefine(Memory):
    def setup(self, model):
        self.calls = 0

    def refine(self, model, target, answer):
        self.calls += 1
        return answer.logits


class HidesInRefine(Memory):
    _calls = 0

    def refine(self, model, target, answer):
        self._calls += 1
        return answer.logits * self._calls


class ReadsLater(Memory):
    def consolidate(self, model, source):
        self._draw = lambda: next(iter(source))

    def recall(self, model, target):
        batch = self._draw()
        return batch.features, batch.labels


class SharesTheSource(Memory):
    kept: ClassVar = []

    def consolidate(self, model, source):
        self.kept[:] = [source]


class ClassMeans(Memory):
    needs_consolidation = False

    def consolidate(self, model, source):
        batch = next(iter(source))
        self.means = torch.stack([batch.features[batch.labels == each].mean(0) for each in range(4)])

    def refine(self, model, target, answer):
        return -torch.cdist(target.features, self.means)


class ChangesItLater(Memory):
    last = None

    def observe(self, model, target, answer):
        if self.last is not None:
            self.last.zero_()
        self.last = target.trunk


class OwnOptions(Memory):
    class Options(Dataset.Options):
        size: int = 1


class OwnArguments(Memory):
    def __init__(self, size=1):
        super().__init__()


class Neighbours(Memory):
    """Sound: a bounded bank, a faiss index as its cache, answers that use the order, and resets."""

    def setup(self, model):
        self.bank, self.votes, self.steps = torch.empty(0, model.width), torch.empty(0, model.classes), 0
        self._index = None

    def restore(self, state):
        super().restore(state)
        self._index = None

    def capacity(self, model):
        return 1000 * (model.width + model.classes) + 1

    def observe(self, model, target, answer):
        self.bank = torch.cat([self.bank, target.features])[-1000:]
        self.votes = torch.cat([self.votes, answer.source_logits().softmax(1)])[-1000:]
        self.steps, self._index = self.steps + 1, None
        return Notice("starting again", reset=True) if self.steps % 3 == 0 else None

    def refine(self, model, target, answer):
        if not len(self.bank):
            return answer.logits
        if self._index is None:
            self._index = faiss.IndexFlatL2(model.width)
            self._index.add(self.bank.numpy())
        logits = answer.logits + self.votes[self._index.search(target.features.numpy(), 1)[1][:, 0]]
        return logits if answer.moment == "predict" else logits + 0.01 * logits.cumsum(0)


class KeepsWhatChanges(Memory):
    def setup(self, model):
        self.steps = 1

    def observe(self, model, target, answer):
        self.steps += 1

    def refine(self, model, target, answer):
        return target.once(self.scaled)

    def scaled(self, target):
        return self.steps * target.logits


class StaleIndex(Memory):
    def setup(self, model):
        self._index = faiss.IndexFlatL2(model.width)

    def observe(self, model, target, answer):
        self._index.add(target.features.numpy())

    def refine(self, model, target, answer):
        distances = self._index.search(target.features.numpy(), 1)[0]
        return answer.logits / (1 + torch.from_numpy(distances))


class Views(Aligner):
    """Sound: augmented views and a parameter of its own."""

    views = 2

    def setup(self, model):
        self.scale = nn.Parameter(torch.ones(model.classes))

    def loss(self, target, reference):
        return (self.scale * (target.views[0].logits - target.views[1].logits)).square().mean()


class FillsACache(Memory):
    """Sound: a constant that is computed on first use, a helper named like a hook, and reported numbers."""

    draws, _mask = False, None

    def observed(self, model):
        self._mask = torch.eye(model.classes)[0] if self._mask is None else self._mask
        return self._mask

    def refine(self, model, target, answer):
        self.report(rows=len(target))
        return answer.logits + self.observed(model)


class SharesALog(Memory):
    log: ClassVar = []

    def observe(self, model, target, answer):
        self.log.append(len(target))


def observing(action, **members):
    return memory(observe=lambda self, model, target, _: [action(self, model, target), None][1], **members)


@parametrize_with_checks([Neighbours, Views(), FillsACache])
def test_sound_components_pass(component, check):
    check(component)


SHARED = itertools.count()
FAULTS = {
    "options_survive_a_config": [
        (OwnOptions(), r"Options\(Memory.Options\)"),
        (OwnArguments(), r"\*\*options"),
    ],
    "runs_on_a_stream": [
        (memory(penalise=None), "does nothing"),
        (penalty(lambda target, source: source.features.mean()), "needs_source = True"),
        (aligner(lambda target, _: target.views[0].logits.mean()), "`views`"),
    ],
    "lets_go_of_the_source": [(ReadsLater(), "`self._draw` keeps"), (SharesTheSource(), "class or global")],
    "works_without_consolidation": [(ClassMeans(), "needs_consolidation")],
    "recall_is_well_formed": [
        (recall(lambda features, labels: features), "two tensors"),
        (recall(lambda features, labels: (features.double(), labels)), "float32"),
        (recall(lambda features, labels: (features[:0], labels[:0])), "one or more rows"),
        (recall(lambda features, labels: (features / 0, labels)), "not finite"),
        (recall(lambda features, labels: (features, labels.float())), "int64"),
        (recall(lambda features, labels: (features, labels + 1)), "model.classes"),
    ],
    "loss_is_finite_and_differentiable": [
        (penalty(lambda target, _: target.features.mean(1)), "no axes"),
        (penalty(lambda target, _: target.features.mean().item()), "returns a float"),
        (penalty(lambda target, _: target.features.min().log()), "is -inf"),
        (penalty(lambda target, _: (target.logits - target.logits.detach()).square().sum().sqrt()), "root"),
        (penalty(lambda target, _: target.features.detach().mean()), "No gradient"),
        (penalty(lambda target, _: 0 * target.features.mean()), "No gradient"),
        (aligner(lambda target, _: target.features.mean()), "needs_encoder = True"),
    ],
    "observe_returns_a_notice_or_none": [(memory(observe=lambda *_: "drift"), "Notice")],
    "refine_gives_logits": [
        (refine(lambda logits: logits.argmax(1)), "shaped like"),
        (refine(lambda logits: logits.log()), "NaN"),
    ],
    "refine_changes_nothing": [
        (CountsInRefine(), "`self.calls`"),
        (HidesInRefine(), "not saved"),
        (refine(lambda logits: logits + 0 * torch.rand(())), "random numbers"),
        (refine(lambda logits: logits + 0 * random.random()), "random numbers"),
    ],
    "refine_answers_each_sample_on_its_own": [
        (refine(lambda logits: logits - logits.mean(0)), "answer.moment")
    ],
    "once_changes_no_result": [(KeepsWhatChanges(), "`observe` does not change")],
    "inputs_are_not_modified": [
        (memory(adjust_gradients=lambda self, model, _: model.head.bias.mul_(2)), "the model's `head.bias`"),
        (refine(lambda logits: logits.mul_(2)), "`refine` changes `target.logits`"),
        (
            memory(observe=lambda _, model, target, answer: target.trunk.zero_().tolist() and None),
            "target.trunk",
        ),
        (memory(consolidate=lambda _, model, source: model.head.bias.zero_()), "the model's `head.bias`"),
        (aligner(lambda target, reference: reference.labels.zero_().sum() + target.logits.sum()), "labels"),
        (ChangesItLater(), "changed later"),
    ],
    "a_batch_of_one_works": [
        (penalty(lambda target, _: target.features.var(0).mean()), "variance"),
        (refine(lambda logits: logits.squeeze()), "squeeze"),
    ],
    "an_absent_class_works": [
        (ClassMeans(), "source has no sample"),
        (aligner(lambda target, _: target.logits[target.logits.argmax(1) == 2].mean()), "one class only"),
    ],
    "names_are_spelt_right": [
        (memory(penality=lambda *_: None), "Did you mean `penalty`"),
        (memory(needs_sources=True), "Did you mean `needs_source`"),
        (memory(update=lambda self, model, target: None), "`update`: it is no hook"),
        (memory(stream_options=("wieght",)), "no option"),
    ],
    "weight_counts_once": [
        (
            memory(penalty=lambda self, model, target, _: self.options.weight * target.logits.mean()),
            "squares it",
        )
    ],
    "leaves_global_state_alone": [
        (observing(lambda self, model, target: len(target) > 200 and np.random.rand()), "NumPy's generator"),
        (memory(setup=lambda *_: random.seed(0)), "`setup` uses Python's `random`"),
        (observing(lambda *_: torch.manual_seed(0)), "torch's seed"),
        (observing(lambda *_: torch.set_grad_enabled(True)), "grad mode"),
        (observing(lambda self, model, _: model.train()), "`training` mode"),
        (observing(lambda self, model, _: model.head.requires_grad_(False)), "`requires_grad`"),
        (observing(lambda *_: torch.rand(()), draws=False), "`draws` must be True"),
    ],
    "a_loaded_copy_holds_the_same": [
        (keeping("counts", lambda: [0], lambda old, target: [old[0] + len(target)]), "`self.counts`"),
        (keeping("_last", lambda: None, lambda _, target: target.features), "`self._last`"),
        (
            keeping("_first", lambda: None, lambda old, target: old or target.features.tolist()),
            "`self._first`",
        ),
        (keeping("dice", lambda: random.Random(0), lambda dice, _: dice.random() and dice), "`self.dice`"),
        (keeping("dice", np.random.default_rng, lambda dice, _: dice), "`self.dice`"),
        (memory(consolidate=lambda self, *_: setattr(self, "means", {0: torch.ones(2)})), "`self.means`"),
    ],
    "parameters_descend": [
        (keeping("heads", lambda: [nn.Linear(2, 2)], lambda heads, _: heads), "`self.heads.*ModuleList")
    ],
    "same_seed_same_result": [
        (SharesALog(), "`SharesALog.log` changes with each run"),
        (penalty(lambda target, _: np.random.rand() * target.logits.mean()), "NumPy's generator"),
        (penalty(lambda target, _: next(SHARED) % 7 * target.logits.mean()), "class or global"),
    ],
    "state_survives_saving": [
        (LateModule(), "`self.probe.weight`.*`setup`"),
        (KeepsGraph(), "`self.last`.*detach"),
        (keeping("steps", int, lambda steps, _: steps + 1, restore=lambda *_: None), r"super\(\).restore"),
    ],
    "corrections_are_well_formed": [
        (memory(survey_layer=lambda *_: None), "only for a memory with `correct_layer`"),
        (memory(correct_layer=lambda _, __, layer, values, track: values.double()), "Keep its form"),
        (memory(correct_layer=lambda _, __, layer, values, track: values / 0), "NaN or infinity"),
        (memory(correct_layer=lambda _, __, layer, values, track: values + 1), "before the first step"),
    ],
    "only_tracking_changes_the_state": [
        (
            memory(
                correct_layer=lambda self, _, layer, values, track: setattr(self, "last", values) or values
            ),
            "`self.last` although `track` is false",
        )
    ],
    "no_hidden_state": [
        (keeping("_steps", int, lambda steps, _: steps + 1, float), "cause is `self._steps`,"),
        (keeping("sizes", list, lambda sizes, target: [*sizes, len(target)], len), "cause is `self.sizes`,"),
        (keeping("sum", lambda: np.zeros(1), lambda total, _: total + 1, sum), "cause is `self.sum`,"),
        (TwoCounters(), "cause is `self._steps` and `self._rows`,"),
        (NestedCounter(), "cause is `self.tracker.layer.seen`,"),
        (ReadsLater(), "`self._draw`"),
    ],
    "reset_returns_to_the_fitted_behaviour": [
        (keeping("_steps", int, lambda steps, _: steps + 1, float), "cause is `self._steps`,"),
    ],
    "stays_on_the_models_device": [
        (
            memory(observe=lambda self, *_: setattr(self, "counts", torch.zeros(3))),
            "`self.counts` is on the CPU",
        ),
        (refine(lambda logits: logits + torch.ones(logits.shape)), "`add` gets tensors"),
        (refine(lambda logits: torch.from_numpy(logits.numpy())), r"without `.cpu\(\)`"),
        (refine(lambda logits: logits * torch.from_numpy(logits.cpu().numpy())), "`mul` gets tensors"),
    ],
    "state_is_bounded": [
        (growing(lambda bank, new: torch.cat([bank, new]), None), "`self.bank` still grows.*`capacity`"),
        (growing(lambda bank, new: torch.cat([bank, new]), 40_000), "`capacity` says 40000"),
        (growing(lambda bank, new: torch.cat([bank, new[:1]]), 10**9), "configured smaller"),
        (keeping("_log", list, lambda log, target: [*log, len(target)]), "`self._log` still grows"),
    ],
    "unchanging_tensors_do_not_change": [
        (
            keeping("total", lambda: torch.zeros(1), lambda old, _: old + 1, unchanging=("total",)),
            "`self.total`",
        ),
        (keeping("total", int, lambda old, _: old, unchanging=("totl",)), "`totl`, which is no attribute"),
    ],
    "weights_are_well_formed": [
        (memory(weigh_samples=lambda self, model, target: target.logits[:, 0] > 0), "one float32 for each"),
        (memory(weigh_samples=lambda self, model, target: -torch.ones(len(target))), "negative"),
        (memory(weigh_samples=lambda self, model, target: setattr(self, "seen", 1)), "`self.seen"),
    ],
    "replay_is_well_formed": [
        (memory(replay_inputs=lambda self, model: torch.zeros(2, 1, 5, 5)), "two tensors"),
        (memory(replay_inputs=lambda self, model: (torch.zeros(2, 8), torch.ones(2))), "`target.inputs`"),
    ],
    "leaves_the_weights_alone": [
        (memory(observe=lambda self, model, *_: model.head.bias.mul_(2), leaves_weights=True), "`head.bias`")
    ],
    "exportable_answers_alike": [
        (memory(exportable=lambda self, model: refine(lambda logits: -logits)), "departs from `predict`")
    ],
    "keeps_a_row_for_each_sample": [
        (
            learning("seen", keep_for_labels=lambda self, model, target, _: target.logits.T),
            "one row for each",
        ),
        (memory(keep_for_labels=lambda self, model, target, _: target.logits), "serves only"),
    ],
    "what_labels_teach_is_saved_and_reset": [(learning("_seen"), "a saved and loaded copy")],
    "what_labels_teach_is_bounded": [(learning("seen"), "`capacity` says None")],
    "works_with_a_recalled_reference": [
        (aligner(lambda target, reference: reference.trunk.sum()), "`trunk`")
    ],
    "works_without_a_reference": [(aligner(lambda _, reference: reference.logits.sum()), "needs_reference")],
}


@pytest.mark.filterwarnings("ignore:var")
@pytest.mark.parametrize(
    ("name", "component", "advice"),
    [pytest.param(name, *case, id=name) for name, cases in FAULTS.items() for case in cases],
)
def test_the_fault_is_caught(name, component, advice):
    (check,) = [each for each in checks_for(component, any_device=True) if each.name == name]
    with pytest.raises(AssertionError, match=f"(?s)fails `{name}`.*{advice}"):
        check(component)


def test_every_check_has_a_fault():
    hooks = dict.fromkeys(("correct_layer", "consolidate", "recall", "penalty", "observe", "refine"))
    hooks |= dict.fromkeys(("replay_inputs", "weigh_samples"))
    hooks |= {"learn_from_labels": None, "exportable": None, "leaves_weights": True, "unchanging": ("total",)}
    everything = [memory(needs_consolidation=False, **hooks), Views()]
    assert {check.name for each in everything for check in checks_for(each, any_device=True)} == set(FAULTS)


def test_all_faults_are_reported_together():
    with pytest.raises(
        AssertionError, match=r"(?s)no_hidden_state.*`self._index`.*After a reset.*`self._index`"
    ):
        check_component(StaleIndex)


def test_checking_leaves_the_callers_generator_alone():
    before = torch.get_rng_state()
    check_component(Views)
    assert torch.equal(before, torch.get_rng_state())


def test_what_cannot_be_checked_is_refused():
    class Needy(Memory):
        class Options(Memory.Options):
            size: int

    for wrong, message in ((Needy, r"Needy\(size=…\)"), (Aligner, "loss"), ("gmm", "no component")):
        with pytest.raises(UserError, match=message):
            check_component(wrong)
    with pytest.raises(UserError, match="no component to check"):
        parametrize_with_checks([])
