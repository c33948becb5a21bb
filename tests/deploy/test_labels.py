"""`ouda adapt` with its health log and late labels, `ouda score`, and the job's report."""

import json
import re
from pathlib import Path

import numpy as np
import pytest

from ouda_core import Adapter

CLASSES = ("cat", "dog", "=eel")


def write_table(name, count, seed, shift=0.0, prefix="row", labelled=False):
    random = np.random.default_rng(seed)
    labels = [CLASSES[each] for each in random.permutation(count) % 3]
    values = (
        3 * np.eye(3, 4)[[CLASSES.index(each) for each in labels]] + random.normal(size=(count, 4)) + shift
    )
    lines = [["id"] * bool(prefix) + ["a", "b", "c", "<d>"] + ["label"] * labelled]
    for row in range(count):
        lines.append([f"{prefix}{row}"] * bool(prefix) + [*map(str, values[row])] + [labels[row]] * labelled)
    Path(name).write_text("".join(",".join(line) + "\n" for line in lines))
    return {f"{prefix}{row}": label for row, label in enumerate(labels)}


def write_labels(labels, name="labels.csv", header="sample,label\n", form="{},{}\n", encoding="utf-8"):
    Path(name).write_text(header + "".join(form.format(*each) for each in labels.items()), encoding=encoding)


def log(out="a.csv"):
    return [json.loads(line) for line in Path(f"{out}.snapshots/health.jsonl").read_text().splitlines()]


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("labels")
    write_table(folder / "source.csv", 300, 0, labelled=True)
    Adapter.fit({"source": str(folder / "source.csv")}, "backbone.iterations=20").save(folder / "m.ouda")
    return folder / "m.ouda"


@pytest.fixture
def truth(cli):
    return write_table("t.csv", 360, 1, shift=np.array([4, 0, 0, 5]))


def test_the_job_logs_its_health_and_sums_it_up(cli, fitted, truth, rows):
    ended = cli("adapt", fitted, "t.csv", "--out", "a.csv")
    assert "Step 3: alarm: the input has drifted" in ended.err
    assert "The alarm first rose within 108 answers, and was on for 100% of the job" in ended.out
    assert "most in the columns `<d>`, `a`" in ended.out
    assert "late labels" not in ended.out
    header, *looks = log()
    assert (header["format"], [look["answered"] for look in looks]) == (1, [108, 216, 324, 360])
    assert looks[-1]["answers_changed"] == sum(
        row["prediction"] != row["source_prediction"] for row in rows("a.csv")
    )
    write_table("calm.csv", 200, 2)
    assert "No alarm" in cli("adapt", fitted, "calm.csv", "--out", "b.csv").out


def test_a_label_comes_only_after_its_delay(cli, fitted, truth, rows):
    write_labels(
        {name: CLASSES[CLASSES.index(label) - 1] for name, label in truth.items()} | {"ghost": "cat"}
    )
    cli("adapt", fitted, "t.csv", "--out", "plain.csv")
    ended = cli("adapt", fitted, "t.csv", "label_delay=100", "--labels", "labels.csv", "--out", "a.csv")
    assert rows("a.csv")[:108] == rows("plain.csv")[:108]
    assert rows("a.csv")[-1] != rows("plain.csv")[-1]
    assert [look["labelled"] for look in log()[1:]] == [8, 116, 224, 360]
    assert "1 of the ids are unknown" in ended.err
    assert "has used 360 late labels" in ended.out
    assert "has used 360 late labels" in cli("score", "a.csv", "labels.csv").out


def test_a_stopped_job_goes_on_with_its_labels(cli, fitted, truth):
    write_labels(dict(list(truth.items())[::3]))
    words = ("adapt", fitted, "t.csv", "label_delay=50", "checkpoint_seconds=0", "keep_snapshots=6")
    cli(*words, "--labels", "labels.csv", "--out", "a.csv")
    whole = Path("a.csv").read_bytes(), log()
    for file in sorted(Path("a.csv.snapshots").glob("*.ouda"))[1:]:
        file.unlink()
    assert "labels has changed" in cli(*words, "--out", "a.csv", "--resume", status=2).err
    cli(*words, "--labels", "labels.csv", "--out", "a.csv", "--resume")
    assert (Path("a.csv").read_bytes(), log()) == whole


def test_yesterdays_labels_reach_todays_job(cli, fitted, truth):
    cli("adapt", fitted, "t.csv", "max_pending=1000", "--out", "a.csv", "--save", "monday.ouda")
    write_labels(truth)
    write_table("tuesday.csv", 40, 2, prefix="new")
    ended = cli("adapt", "monday.ouda", "tuesday.csv", "--labels", "labels.csv", "--out", "b.csv")
    scored = cli("score", "a.csv", "labels.csv").out.splitlines()
    assert next(line for line in scored if line.startswith("On 360")) in ended.out
    again = cli("adapt", "monday.ouda", "t.csv", "--labels", "labels.csv", "--out", "c.csv", status=2)
    assert "may mean samples of this input" in again.err


def test_nothing_is_kept_unasked_nor_under_a_row_number(cli, fitted, truth):
    write_labels(write_table("numbered.csv", 50, 2, prefix=""))
    cli("adapt", fitted, "t.csv", "--out", "a.csv", "--save", "a.ouda")
    cli("adapt", fitted, "numbered.csv", "--labels", "labels.csv", "--out", "b.csv", "--save", "b.ouda")
    for name, labelled in (("a.ouda", 0), ("b.ouda", 50)):
        adapter = Adapter.load(name)
        adapter.learn(["row1", "1"], ["cat", "cat"])
        assert adapter.health().labelled == labelled


ANSWERS = (
    "sample,prediction,confidence,source_prediction\n'-a,cat,1,dog\nb,dog,1,dog\nc,'=eel,1,cat\nd,cat,1,cat\n"
)
NUMBERED = ANSWERS.splitlines()[0] + "\n0,cat,1,dog\n1,dog,1,dog\n2,cat,1,dog\n3,eel,1,dog\n"
LABELS = {"-a": "cat", "b": "dog", "c": "=eel", "d": "dog"}


@pytest.mark.parametrize(
    "how",
    [
        {},
        {"header": ""},
        {"header": "ID;Class\r\n", "form": "{};{}\r\n", "encoding": "utf-8-sig"},
        {"header": "label\tnote\tfile\n", "form": "{1}\tchecked\t{0}\n"},
        {"header": "id, species\n", "form": '"{}", {} \n\n'},
    ],
)
def test_score_reads_labels_as_people_save_them(how, cli):
    Path("a.csv").write_text(ANSWERS)
    write_labels(LABELS, **how)
    out = cli("score", "a.csv", "labels.csv").out
    assert "On 4 labelled samples, the served answers score 75.0 and the source model's 25.0" in out
    assert out.splitlines()[2].split() == ["as", "served", "75.0", "83.3"]
    assert "no difference that they can show" in out


@pytest.mark.parametrize("separator", [";", "\t", "|"])
def test_score_reads_answers_that_a_spreadsheet_saved_again(separator, cli):
    saved = "Monday\n\n" + ANSWERS.replace("prediction", "Prediction").replace(",", separator)
    Path("a.csv").write_text(saved, encoding="utf-8-sig", newline="\r\n")
    write_labels(LABELS)
    assert "score 75.0 and the source model's 25.0" in cli("score", "a.csv", "labels.csv").out


def test_score_takes_ids_and_classes_as_they_were_written(cli):
    Path("a.csv").write_text(ANSWERS.splitlines()[0] + "\na;1|x,NA,1,None\na;2|x,None,1,None\n")
    Path("labels.csv").write_text("sample,label\na;1|x,None\na;2|x,None\n")
    assert "score 50.0 and the source model's 100.0" in cli("score", "a.csv", "labels.csv").out


@pytest.mark.parametrize(
    "text",
    [
        "label\n\ndog\n\neel\n",
        "May\n\nlabel\r\nNA\r\ndog\r\n\r\neel\r\n\r\n\r\n",
        "label,checker,note\n,,\ndog,ann,\n,,\neel,ann,\n",
        "label;checker\n;\ndog;ann\n;\neel;ann\n",
        ",label,checker,note\n1,dog,ann,\n3,eel,ann,\n",
        ",ticket,truth\n0,1,dog\n1,3,eel\n",
        "ticket,truth\n1,dog\n3,Eel\n3,eel\n",
    ],
)
def test_each_label_stays_with_its_sample(text, cli):
    Path("a.csv").write_text(NUMBERED)
    Path("labels.csv").write_text(text, newline="")
    out = cli("score", "a.csv", "labels.csv").out
    assert "On 2 labelled samples, the served answers score 100.0 and the source model's 50.0" in out
    assert "no answer" not in out


def test_adapt_and_score_read_the_sources_own_columns_and_any_letter_case(cli):
    for name, seed in (("source.csv", 0), ("t.csv", 1)):
        truth = write_table(name, 60, seed, labelled=True)
        Path(name).write_text(Path(name).read_text().replace("id,", "ticket,").replace("label", "kind"))
    cli(
        "fit",
        "source={path: source.csv, id: ticket, label: kind}",
        "backbone.iterations=20",
        "--out",
        "m.ouda",
    )
    typed = {name: label.upper() if name[-1] == "0" else label for name, label in truth.items()}
    write_labels(typed, header="kind,checker,ticket\n", form="{1},ann,{0}\n")
    words = ("adapt", "m.ouda", "t.csv", "--labels", "labels.csv", "--out", "a.csv")
    said = next(line for line in cli(*words).out.splitlines() if line.startswith("On 60"))
    assert said in cli("score", "a.csv", "labels.csv").out
    before = log()
    cli(*words, "--resume")
    assert log() == before


def test_labels_without_ids_go_to_the_rows_of_an_input_that_has_some(cli, fitted, truth):
    write_labels(truth)
    cli("adapt", fitted, "t.csv", "--labels", "labels.csv", "--out", "a.csv")
    write_labels(truth, header="label\n", form="{1}\n")
    cli("adapt", fitted, "t.csv", "--labels", "labels.csv", "--out", "b.csv")
    assert log("b.csv") == log("a.csv")


def test_score_says_what_it_left_out(cli):
    Path("a.csv").write_text(ANSWERS.replace("sample", "Sample") + "  \nb,cat,1,cat\n")
    write_labels({"-a": "Cat", "b": "dog", "c": "NA", "d": "cow", "e": "cat"})
    out = cli("score", "a.csv", "labels.csv").out
    for part in (
        "On 3 labelled samples, the served answers score 66.7",
        "no answer: `e`",
        "counts: `b`",
        "wrong: `cow`",
    ):
        assert part in out


@pytest.mark.parametrize(
    ("answers", "labels", "message"),
    [
        (ANSWERS, "sample,label\nx,cat\n", "none of the 1 labels"),
        (ANSWERS, "sample,label\nb,1\n", "matched by name"),
        (ANSWERS, "sample,label\nb,cat\nb,dog\n", "`b` is both `cat` and `dog`"),
        (ANSWERS, "sample,one,two\nb,cat,dog\n", "Name the one with the classes"),
        ("sample,label\nb,cat\n", ANSWERS.replace(",prediction", ",label"), "no column `prediction`"),
        (
            ANSWERS + "e,ca",
            "sample,label\nb,cat\n",
            "line 6, column `source_prediction`: the label is missing",
        ),
        (ANSWERS[:-2], "sample,label\nb,cat\n", "may be cut short: it ends in `ca`"),
        (ANSWERS, "sample,label\nb,cat\nc,-\n", "`-` is no class"),
        (ANSWERS, "label\ncat\ndog\n", "they have no ids"),
        (NUMBERED, "truth\ncat\ndog\n", "may be a header"),
        (NUMBERED, "label\ncat\n\ndog\n\ncat\n", "every second row is empty"),
        (NUMBERED, "label\ncat\ndog\n\ncat\ndog\n", "5 rows for 4 samples"),
        (ANSWERS, "sample,label\n", "no label in the file"),
    ],
)
def test_score_refuses_with_the_cause(answers, labels, message, cli):
    Path("a.csv").write_text(answers)
    Path("labels.csv").write_text(labels)
    assert message in cli("score", "a.csv", "labels.csv", status=2).err


def test_the_report_draws_the_job(cli, fitted, truth):
    write_labels(truth)
    cli("adapt", fitted, "t.csv", "--labels", "labels.csv", "--out", "a.csv")
    assert "has used 360 late labels" in cli("report", "a.csv").out
    folder = Path("a.csv.snapshots/report")
    drawn = {"estimate", "drift", "changed", "classes", "unknown", "accuracy"}
    assert {file.stem for file in folder.glob("*.png")} == drawn
    assert f"{log()[-1]['estimated_accuracy']:.1f} (" in (folder / "summary.md").read_text()
    assert f"{log()[-1]['source_log_loss']:.3f}" in (folder / "probabilities.md").read_text()
    assert "&lt;d&gt;, a" in (folder / "index.html").read_text()
    assert "| 1 | 360 |" in (folder / "alarms.md").read_text()


def test_row_numbers_are_not_mistaken_for_another_days(cli, fitted):
    write_table("numbered.csv", 50, 2, prefix="")
    assert (
        "only row numbers"
        in cli("adapt", fitted, "numbered.csv", "max_pending=99", "--out", "a.csv", status=2).err
    )
    Path("floats.csv").write_text("id,a,b,c,<d>\n0.0,3,0,0,0\n0.5,0,3,0,0\n1.0,3,0,0,0\n")
    cli("adapt", fitted, "floats.csv", "max_pending=99", "--out", "a.csv", "--save", "a.ouda")
    write_labels({"0": "cat", "0.5": "dog", "1.0": "cat"})
    assert "On 3 labelled samples" in cli("score", "a.csv", "labels.csv").out
    words = ("adapt", "a.ouda", "numbered.csv", "--labels", "labels.csv", "--out", "b.csv")
    assert "`0`, `1` may mean samples of this input" in cli(*words, status=2).err
    words = ("adapt", "a.ouda", "floats.csv", "label_delay=99", "--out", "b.csv")
    assert "after their ids have expired" in cli(*words, status=2).err


def test_the_job_writes_the_unknown_score_and_tells_of_many_once(cli, fitted, truth, rows):
    words = ("adapt", fitted, "t.csv", "method=source-only", "--probabilities", "--out", "a.csv")
    ended = cli(*words, "--unknown")
    assert list(rows("a.csv")[0])[3:6] == ["source_prediction", "unknown", "p(=eel)"]
    assert np.mean([float(row["unknown"]) > 1 for row in rows("a.csv")]) > 0.9
    assert ended.err.count("Many samples are unlike the known classes") == 1
    assert "unknown was True" in cli(*words, "--resume", status=2).err


def test_score_and_health_agree_on_the_probabilities(cli, fitted, truth):
    write_labels(truth)
    words = ("adapt", fitted, "t.csv", "fallback_by=log_loss", "--labels", "labels.csv")
    assert "is estimated at" in cli(*words, "--probabilities", "--out", "a.csv", "--save", "a.ouda").out
    assert Adapter.load("a.ouda").fallback_by == "log_loss"
    last, scored = log()[-1], cli("score", "a.csv", "labels.csv").out
    figures = re.search(r"log loss (\S+), calibration error (\S+)\.", scored).groups()
    expected = last["served_log_loss"], last["served_calibration_error"]
    assert tuple(map(float, figures)) == pytest.approx(expected, rel=0.05, abs=0.002)


@pytest.mark.parametrize("form", [str, lambda text: text.replace(",", ";").replace("0.", "0,")])
def test_the_confidence_is_enough_to_score_two_classes(form, cli):
    Path("a.csv").write_text(
        form(NUMBERED.splitlines()[0] + "\n0,a,0.9,a\n1,a,0.6,a\n2,b,0.8,a\n3,b,0.7,a\n")
    )
    Path("labels.csv").write_text("label\na\nb\nb\na\n")
    assert "probabilities: calibration error 40.0." in cli("score", "a.csv", "labels.csv").out
    Path("a.csv.snapshots").mkdir()
    Path("a.csv.snapshots/health.jsonl").write_text('{"classes": ["a", "b"]}\n')
    # -log(0.9 × 0.4 × 0.8 × 0.3) / 4; three of the four pairs are in order.
    assert "log loss 0.612, calibration error 40.0, AUC 0.750." in cli("score", "a.csv", "labels.csv").out
