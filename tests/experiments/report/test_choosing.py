"""Choosing a setting without labels, on trials whose answers the test sets."""

import numpy as np
import pytest
import safetensors.numpy

from ouda_core import UserError
from ouda_core.experiments.report.content import Table
from ouda_core.experiments.report.writing import read_report

PLUGIN = """
from ouda_core import Entry, Validator, hookimpl

class Last(Validator):
    class Options(Validator.Options):
        extra: int = 0

    def scores(self, candidates):
        return range(len(candidates) + self.options.extra)

@hookimpl
def ouda_register():
    return [Entry("validator", "last", Last)]
"""


@pytest.fixture
def add(sweep):
    """`answers` has a class for each sample. The source model's are 0011, less sure than any other's."""

    def add(rate, answers, *, last, seed=0, sure=0.8, samples="same", settings=None, **changes):
        folder = sweep.add("t", "m", seed, {"rate": rate, **(settings or {})}, last=last, **changes)
        tensors = {}
        for name, classes, top in (("source_only", "0011", 0.7), ("last", answers, sure)):
            rows = np.where(np.eye(2)[list(map(int, classes))], top, 1 - top)
            tensors |= {f"{name}.log_probabilities": np.log(rows), f"{name}.features": rows}
        metadata = {"format": "1", "samples": samples}
        safetensors.numpy.save_file(tensors, folder / "candidates.safetensors", metadata)
        return folder

    return add


def tables(sweep, *validators, plugins=()):
    return {
        each.name: each
        for each in read_report(sweep.path, validators, plugins).parts
        if isinstance(each, Table)
    }


def test_the_first_validator_picks_and_all_are_compared_with_the_oracle(sweep, add):
    add(1, "0111", last=60)
    add(2, "0111", last=70, sure=0.85)
    add(3, "0110", last=47, sure=0.9)
    sweep.plan("t", "m", 0, {"rate": 4})
    sweep.add("t", "no grid", last=55)
    found = tables(sweep, "agreement", "entropy")
    assert found["choice"].texts == [
        ["t", "m", "0", "3 of 4", "50.0", "rate = 1", "1.0000", "60.0", "rate = 2", "70.0"]
    ]
    assert found["validators"].texts == [
        ["agreement", "+10.0", "+10.0", "0", "0", "+10.0"],
        ["entropy", "-3.0", "-3.0", "1", "0", "-3.0"],
        ["oracle (uses labels)", "+20.0", "+20.0", "0", "0", "+20.0"],
    ]
    chosen = found["accuracy-chosen"]
    assert chosen.texts == [["source only", "50.0", "–"], ["m", "60.0", "+10.0"], ["no grid", "55.0", "+5.0"]]
    assert chosen.facts["validator"] == "agreement"


def test_not_adapting_is_a_candidate_and_wins_a_tie(sweep, add):
    add(1, "0011", last=40)
    add(2, "1111", last=30)
    found = tables(sweep, "agreement")
    assert found["choice"].texts[0][5:] == ["not adapting", "1.0000", "50.0", "not adapting", "50.0"]
    assert found["accuracy-chosen"].texts[1] == ["m", "50.0", "+0.0"]


def test_each_distinct_source_model_is_a_candidate(sweep, add):
    add(1, "1111", last=40)
    add(2, "0000", last=30, baseline=65, nuclear_norm={"source_only": 0.45, "last": 0.5})
    assert tables(sweep)["choice"].texts[0][-2:] == ["not adapting (rate = 2)", "65.0"]


def test_trials_on_other_samples_are_no_rivals(sweep, add):
    for size, last in ((10, 60), (20, 80)):
        for rate, sure in ((1, 0.8), (2, 0.9)):
            add(rate, "0111", last=last + rate, sure=sure, samples=str(size), settings={"size": size})
    rows = tables(sweep, "entropy")["accuracy-chosen"].texts[1:]
    assert [row[:2] for row in rows] == [["m (size=10)", "62.0"], ["m (size=20)", "82.0"]]


def test_a_seed_with_no_finished_trial_is_counted_as_missing(sweep, add):
    for rate in (1, 2):
        add(rate, "0111", last=60)
        sweep.plan("t", "m", 1, {"rate": rate})
    assert tables(sweep, "entropy")["accuracy-chosen"].texts[1][1] == "60.0 (1 of 2)"


def test_without_labels_there_is_a_pick_and_no_oracle(sweep, add):
    add(1, "0111", last=None)
    add(2, "0111", last=None, sure=0.9)
    found = tables(sweep, "entropy")
    assert found["choice"].texts == [["t", "m", "0", "2 of 2", "rate = 2", "-0.3251"]]
    assert not {"validators", "accuracy-chosen", "accuracy-last"} & found.keys()


def test_the_held_out_source_picks_only_where_there_is_one(sweep, add):
    add(1, "0111", last=60, source_accuracy={"source_only": 90, "last": 80})
    add(2, "0111", last=70, source_accuracy={"source_only": 90, "last": 95})
    assert tables(sweep, "source-accuracy")["choice"].texts[0][5:7] == ["rate = 2", "95.0000"]
    add(3, "0111", last=70)
    with pytest.raises(UserError, match=r"hold_out=0\.1"):
        tables(sweep, "source-accuracy")


def test_a_plugin_file_with_options(sweep, add, tmp_path):
    (file := tmp_path / "last.py").write_text(PLUGIN)
    add(1, "0111", last=60)
    add(2, "0000", last=10)
    assert tables(sweep, "last", plugins=[file])["choice"].texts[0][5] == "rate = 2"
    with pytest.raises(UserError, match=r"`last \(extra=1\)` gives .* for 3 candidates"):
        tables(sweep, "{name: last, extra: 1}", plugins=[file])


def test_a_sweep_of_an_earlier_release_is_chosen_by_its_stored_score(sweep):
    for rate, last, norm in [(1, 70, 0.9), (2, 80, 0.7)]:
        sweep.add("t", "m", 0, {"rate": rate}, last=last, norm=norm)
        sweep.add("t", "m", 1, {"rate": rate}, last=last, norm=norm - 0.6)
    table = tables(sweep)["choice"]
    assert [row[5:8] for row in table.texts] == [
        ["rate = 1", "0.9000", "70.0"],
        ["not adapting", "0.4000", "50.0"],
        ["", "0.6500 ± 0.3536", "60.0 ± 14.1"],
    ]
    assert table.facts["validator"] == "stored nuclear norm"
    with pytest.raises(UserError, match="run that trial again"):
        tables(sweep, "agreement")


def test_what_cannot_be_chosen_is_refused_before_anything_is_written(sweep, add, ouda):
    folder = add(1, "0111", last=60)
    assert "has no sweep.json" in ouda("report", folder, "--validator", "snd")[1]
    assert "no finished trial has a rival" in ouda("report", sweep.path, "--validator", "snd")[1]
    add(2, "0111", last=60)
    assert "did you mean `snd`?" in ouda("report", sweep.path, "--validator", "snb")[1]
    assert (
        "did you mean `temperature`?"
        in ouda("report", sweep.path, "--validator", "{name: snd, temperatur: 1}")[1]
    )
    (folder / "candidates.safetensors").write_bytes(b"cut")
    status, printed = ouda("report", sweep.path)
    assert (status, "candidates.safetensors cannot be read" in printed) == (2, True)
    assert not (sweep.path / "report").exists()


def test_every_table_marks_a_trial_that_lost_steps(sweep, add):
    visits = [{"domain": 0, "accuracy": {"source_only": 10.0, "online": 20.0}}]
    more = {"visits": visits, "timings": {"steps": 1}, "notices": [{"message": "x", "step": 1, "times": 1}]}
    add(1, "0111", last=60, **more)
    assert not any("‡" in str([each.texts, each.notes]) for each in tables(sweep).values())
    add(2, "0111", last=70, sure=0.9, undone_steps=1, **more)
    sweep.add("t", "m", 0, {"rate": 2}, last=65, without="part")
    found = tables(sweep, "entropy")
    assert {"ablation-last", "grid-rate", "choice", "validators", "step-time", "visits-t"} < found.keys()
    for name, table in found.items():
        assert "‡" in str(table.texts), name
        assert any(note.startswith("‡") for note in table.notes), name
    assert [row[1] for row in found["accuracy-last"].texts] == ["50.0", "60.0", "70.0 ‡"]
    assert found["ablation-last"].texts[-1] == ["m without part (rate=2)", "65.0", "-5.0 ‡"]
