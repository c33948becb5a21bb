"""`ouda fit`, `adapt`, `predict`, `reset` and `export`."""

import re
import shutil
import tracemalloc
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import torch

from ouda_core import Adapter

QUICK = ("backbone.iterations=20", "backbone.bottleneck=8", "backbone.batch_size=8", "method.iterations=2")


def piped(files):
    return b"".join(bytes(file) + b"\n" for file in files)


def test_adapt_run_and_python_give_the_same_answers(cli, made, target, rows, same):
    config = (f"source={made / 'source.npz'}", "method=sdaup", *QUICK)
    cli("fit", *config, "--out", "a.ouda")
    cli("adapt", "a.ouda", made / "target.npz", "stream.batch_size=10", "--out", "a.csv", "--save", "b.ouda")
    cli(
        "run",
        *config,
        f"target={made / 'target.npz'}",
        "stream=ordered",
        "stream.batch_size=10",
        "--out",
        "run",
    )
    assert Path("a.csv").read_bytes() == Path("run/predictions.csv").read_bytes()

    adapter = Adapter.load("a.ouda")
    answers = torch.cat([adapter.step(batch) for batch in np.split(target, [10, 20, 30])])
    assert [row["confidence"] for row in rows("a.csv")] == [f"{each:.6f}" for each in answers.amax(1)]
    assert same(Adapter.load("b.ouda").state_dict(), adapter.state_dict())


def test_the_source_models_answer_stands_beside_each_and_changes_are_counted(cli, model, made, rows):
    cli("predict", model, made / "target.npz", "--out", "before.csv")
    summary = cli("adapt", model, made / "target.npz", "stream.batch_size=10", "--out", "a.csv").out
    assert [row["source_prediction"] for row in rows("a.csv")] == [
        row["prediction"] for row in rows("before.csv")
    ]
    changed = [row for row in rows("a.csv") if row["prediction"] != row["source_prediction"]]
    assert changed
    assert f"41 answers; {len(changed)} differ" in summary
    lost, gained = (Counter(row[column] for row in changed) for column in ("source_prediction", "prediction"))
    for name in lost | gained:
        assert re.search(rf"{name} +\d+ +{lost[name]} +{gained[name]} ", summary)


def test_predict_scores_both_models_and_changes_nothing(cli, model, made, rows):
    cli("adapt", model, made / "target.npz", "--out", "a.csv", "--save", "b.ouda")
    before = Path("b.ouda").read_bytes()
    table = cli("predict", "b.ouda", made / "target.npz", "--out", "p.csv", "--probabilities").out
    truth = np.array(["cat", "dog", "eel"])[np.load(made / "target.npz")["y"]]
    for name, column in (("source_only", "source_prediction"), ("adapted", "prediction")):
        accuracy = 100 * (truth == [row[column] for row in rows("p.csv")]).mean()
        assert re.search(rf"{name} +{accuracy:.1f} ", table)
    for row in rows("p.csv"):
        assert float(row[f"p({row['prediction']})"]) == pytest.approx(float(row["confidence"]), abs=1e-6)
    assert Path("b.ouda").read_bytes() == before


def test_a_folder_a_list_an_array_and_standard_input_agree(cli, image_model, made, frames, rows, monkeypatch):
    from PIL import Image

    monkeypatch.setenv("OUDA_CACHE", "cache")
    Path("list.txt").write_bytes(piped(frames))
    np.save("frames.npy", np.stack([np.array(Image.open(file)) for file in frames]))
    typed = b"\xef\xbb\xbf" + piped(frames).replace(b"\n", b"\r\n\r\n")
    answers = []
    for number, given in enumerate([made / "frames", "list.txt", "frames.npy", "-"]):
        cli("adapt", image_model, given, "stream.batch_size=9", "--out", f"{number}.csv", stdin=typed)
        answers.append([float(row["confidence"]) for row in rows(f"{number}.csv")])
    assert len(answers[0]) == 21
    assert np.allclose(answers, answers[0], atol=1e-4)
    assert not Path("cache").exists()


def test_adapt_reads_no_labels_and_warns_of_their_order(cli, image_model, made, rows):
    shutil.copytree(made / "night", "days")
    Path("days/cat").rename("days/monday")
    assert "sorted by class" in cli("adapt", image_model, "days", "--out", "a.csv").err
    assert "sorted" not in cli("adapt", image_model, "days", "stream=shuffled", "--out", "b.csv").err
    ordered, shuffled = ([row["sample"] for row in rows(file)] for file in ("a.csv", "b.csv"))
    assert ordered != shuffled
    assert sorted(ordered) == sorted(shuffled)


def test_a_tables_columns_are_matched_and_its_names_stay_text(cli, rows):
    Path("s.csv").write_text("a,b,label\n" + "0,9,=up\n9,0,down\n" * 8)
    Path("t.csv").write_text("id,b,a\n@1,9,0\n2,0,9\n")
    cli("fit", "source=s.csv", "method=source-only", *QUICK, "backbone.iterations=100", "--out", "a.ouda")
    cli("adapt", "a.ouda", "t.csv", "--out", "a.csv")
    assert [(row["sample"], row["prediction"]) for row in rows("a.csv")] == [("'@1", "'=up"), ("2", "down")]


def test_unreadable_paths_on_standard_input_are_reported_and_skipped(cli, image_model, frames, rows):
    Path("cut.png").write_bytes(frames[0].read_bytes()[:60])
    stdin = piped([*frames[:4], Path("cut.png"), Path("gone.png"), Path(), frames[4]])
    for command in ("adapt", "predict"):
        words = (command, image_model, "-", "stream.batch_size=2", "--out", f"{command}.csv")
        assert "--skip-unreadable" in cli(*words, stdin=stdin, status=2).err
        assert len(rows(f"{command}.csv")) == 4
        ended = cli(
            *words, "--skip-unreadable", "--resume" if command == "adapt" else "--overwrite", stdin=stdin
        )
        assert re.findall(r"Skipped: Cannot read the image (\S+):", ended.err) == ["cut.png", "gone.png", "."]
        assert "Skipped 3 unreadable" in ended.out
        assert [row["sample"] for row in rows(f"{command}.csv")] == list(map(str, frames[:5]))


def test_method_overrides_change_the_files_own_or_replace_it(cli, model, made, rows):
    def confidences(*words, status=0):
        ended = cli(
            "adapt", model, made / "target.npz", *words, "--out", "a.csv", "--overwrite", status=status
        )
        return ended.err if status else [row["confidence"] for row in rows("a.csv")]

    own = confidences()
    assert confidences("method.iterations=2") == own
    assert confidences("method.aligners.swd.weight=0.1") != own
    assert "--source" in confidences("method=mcc-sfd", status=2)
    assert "--source" in confidences("method=mcc", status=2)
    assert confidences("method=mcc-sfd", "method.iterations=2", "--source", made / "source.npz") != own
    confidences("method=source-only")
    assert all(row["prediction"] == row["source_prediction"] for row in rows("a.csv"))


def test_the_last_snapshots_are_kept_and_each_resets_exactly(cli, model, made, same):
    cli("adapt", model, made / "target.npz", "stream.batch_size=10", "checkpoint_seconds=0", "--out", "a.csv")
    snapshots = sorted(Path("a.csv.snapshots").glob("*.ouda"))
    assert [int(Adapter.load(file).state_dict()["steps"]) for file in snapshots] == [2, 3, 4]
    for file in snapshots:
        cli("reset", file, "--out", "fitted.ouda", "--overwrite")
        assert same(Adapter.load("fitted.ouda").state_dict(), Adapter.load(model).state_dict())


REFINING = """
from ouda_core import Entry, Memory, hookimpl

class Sharpens(Memory):
    def refine(self, model, target, answer):
        return 2 * answer.logits

@hookimpl
def ouda_register():
    return [Entry("memory", "sharpens", Sharpens)]
"""


def test_export_refuses_weights_that_lack_the_adaptation(cli, made):
    source = np.load(made / "source.npz")
    np.savez("far.npz", x=np.tile(source["x"], (3, 1)) + 20)
    cli("fit", f"source={made / 'source.npz'}", *QUICK, "--out", "a.ouda")
    cli("adapt", "a.ouda", "far.npz", "--out", "a.csv", "--save", "b.ouda")
    for name in ("w.pt", "w.safetensors"):
        assert ".onnx" in cli("export", "b.ouda", "--out", name, status=2).err
        assert not Path(name).exists()
    cli("reset", "b.ouda", "--out", "c.ouda")
    cli("export", "c.ouda", "--out", "w.pt")


def test_export_says_what_lives_in_memories(cli, made):
    Path("mine.py").write_text(REFINING)
    method = "method={memories: [sharpens], source_free: true}"
    cli("fit", f"source={made / 'source.npz'}", method, *QUICK, "--plugin", "mine.py", "--out", "a.ouda")
    assert (
        "needs the memory `sharpens` of the plugin mine.py"
        in cli("export", "a.ouda", "--out", "w.pt", status=2).err
    )
    assert (
        "lives in memories (`sharpens`)"
        in cli("export", "a.ouda", "--out", "w.pt", "--plugin", "mine.py").out
    )
    assert torch.load("w.pt")["head.head.weight"].shape == (3, 8)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("fit source=t.npz --out taken", "taken exists.*--overwrite"),
        ("fit method=source-only --out new", "source: this key is required"),
        ("adapt m.ouda t.npz --out taken", "taken exists"),
        ("adapt m.ouda t.npz --out taken --resume", "no job to resume"),
        ("adapt m.ouda t.npz --out new --save taken", "taken exists"),
        ("adapt m.ouda t.npz --out new --save taken --resume", "taken exists"),
        ("adapt m.ouda t.npz --out new --save new", "different files"),
        ("adapt m.ouda t.npz --out m.ouda --overwrite", "what the command reads"),
        ("adapt m.ouda t.npz --out new --save t.npz --overwrite", "what the command reads"),
        ("adapt m.ouda t.npz --out taken/a.csv", "cannot be written"),
        ("adapt m.ouda t.npz --out . --overwrite", "name a file"),
        ("adapt m.ouda t.npz --out new --resume --overwrite", "choose one"),
        ("adapt m.ouda gone.npz --out taken --overwrite", "does not exist"),
        ("adapt m.ouda t.npz method=mcc --out taken --overwrite", "--source"),
        ("adapt m.ouda t.npz stream.batchsize=3 --out new", "did you mean `batch_size`"),
        ("adapt m.ouda - --out new", "takes vectors"),
        ("adapt t.npz m.ouda --out new", "not a model file"),
        ("predict m.ouda t.npz --out taken", "taken exists"),
        ("predict m.ouda t.npz --out t.npz --overwrite", "what the command reads"),
        ("predict m.ouda t.npz method=mcc --out new", "adapts nothing"),
        ("reset m.ouda --out m.ouda", "m.ouda exists"),
        ("export m.ouda --out taken", "taken exists"),
        ("export m.ouda --out m.ouda --overwrite", "what the command reads"),
    ],
)
def test_a_refused_command_loses_and_leaves_nothing(cli, model, made, words, message):
    shutil.copy(model, "m.ouda")
    shutil.copy(made / "target.npz", "t.npz")
    Path("taken").write_text("mine")
    before = {file: file.read_bytes() for file in Path().iterdir()}
    assert re.search(message, cli(*words.split(), status=2).err)
    assert {file: file.is_file() and file.read_bytes() for file in Path().iterdir()} == before


def test_standard_input_is_neither_reordered_nor_read_without_bound(cli, image_model, frames):
    words = ("adapt", image_model, "-", "--out", "a.csv", "--overwrite")
    assert "as it comes" in cli(*words, "stream=shuffled", status=2).err
    assert "one path on each line" in cli(*words, stdin=b"a" * 10_000, status=2).err
    assert "0 answers" in cli(*words, "stream=ordered").out


@pytest.mark.slow
def test_a_longer_input_takes_no_more_memory(cli, model):
    peaks = []
    for count in (200, 8000, 33000):  # The last two are longer than what is read ahead.
        np.save(f"{count}.npy", np.ones((count, 6), np.float32))
        tracemalloc.start()
        cli(
            "adapt",
            model,
            f"{count}.npy",
            "method=source-only",
            "stream.batch_size=200",
            "--out",
            f"{count}.csv",
        )
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    # The stream's plan takes 16 bytes for each sample; a kept row or name would take over 50.
    assert peaks[2] - peaks[1] < 25000 * 32
