"""Configs as users write them: the clean result, or one message with the line and the way out."""

import shutil
from pathlib import Path

import pytest

from ouda_core.config.plan import plan_run
from ouda_core.config.reading import MAX_BYTES, open_config

DATA = "source: source.npz\ntarget: target.npz\n"


@pytest.fixture(autouse=True)
def _among_the_data(data, tmp_path, monkeypatch):
    for name in ("source.npz", "target.npz"):
        shutil.copy(data / name, tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("ouda_core.fitting.stage.train_on_source", lambda *_, **__: pytest.fail("trained"))


def resolved(text=DATA, *overrides, file="run.yaml"):
    Path(file).write_bytes(text if isinstance(text, bytes) else text.encode())
    return plan_run(open_config(file, overrides)).as_config()


@pytest.fixture
def refusal(ouda):
    def message(text, *overrides):
        Path("run.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
        status, _, errors = ouda("run", "run.yaml", *overrides, "--out", "out")
        assert status == 2
        assert errors.count("\n") == 1
        assert not Path("out/config.yaml").exists()
        return errors

    return message


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("sede: 1", "run.yaml:3: sede: unknown key: did you mean `seed`?"),
        ("method: mcc-sdf", "run.yaml:3: method: there is no method `mcc-sdf`: did you mean `mcc-sfd`?"),
        ("stream: shufled", "run.yaml:3: stream: there is no stream `shufled`: did you mean `shuffled`?"),
        ("stream:\n  batchsize: 2", "run.yaml:4: stream.batchsize: unknown key: did you mean `batch_size`?"),
        (
            "method:\n  aligners:\n  - mcc\n  - dan",
            "run.yaml:6: method.aligners.1: there is no aligner `dan`",
        ),
        (
            "method:\n  aligners: [sfd]",
            "run.yaml:4: method.aligners.0: there is no aligner `sfd`: it is listed",
        ),
        (
            "method:\n  memories:\n  - name: ewc\n    wieght: 1",
            "run.yaml:6: method.memories.0.wieght: unknown",
        ),
        ("method:\n  optimizer:\n    learningrate: 1", "run.yaml:5: method.optimizer.learningrate: unknown"),
        (
            "method:\n  name: mcc\n  aligners:\n    mc: {weight: 1}",
            "run.yaml:6: method.aligners.mc: the method",
        ),
        (
            "method:\n  name: mcc\n  aligners:\n    0:\n      weight: -1",
            "run.yaml:7: method.aligners.0.weight",
        ),
        ("method:\n  aligners: [{weight: 1}]", "run.yaml:4: method.aligners.0: needs a `name`"),
        ("method:\n  statistics: batc", "run.yaml:4: method.statistics: should be 'source', 'batch' or"),
        ("method: {aligners: [{name: mcc, weight: .nan}]}", "weight: should be a finite number"),
        ("method: {aligners: [{name: mcc, weight: NaN}]}", "weight: should be a finite number"),
        ("method: [mcc, sfd]", "run.yaml:3: method: should be a name or a mapping"),
        ("method:", "run.yaml:3: method: should be a name or a mapping"),
        ("stream: {batch_size: 0}", "run.yaml:3: stream.batch_size: should be greater than 0, but is 0"),
        ("backbone: {bottleneck: true}", "run.yaml:3: backbone.bottleneck: should be a number, but is true"),
        ("method: {optimizer: {learning_rate: true}}", "optimizer.learning_rate: should be a number"),
        (
            "seed: 1\nseed: 2",
            'run.yaml:4: not valid YAML: while constructing a mapping found duplicate key "seed"',
        ),
        ("stream:\n\tname: ordered", "run.yaml:4: not valid YAML: a tab: use spaces"),
        ("seed:\xa01", "run.yaml:3: not valid YAML: a no-break space"),
        ("stream:\n\xa0\xa0name: ordered", "run.yaml:4: not valid YAML: a no-break space"),
        ("---\nseed: 1", "run.yaml:3: not valid YAML: expected a single document"),
        ("seed: !!python/name:os.getcwd", "run.yaml:3: not valid YAML: could not determine a constructor"),
        ("test: nowhere.npz", "nowhere.npz does not exist"),
        ("test: ofice31/amazon", "did you mean `office31`?"),
        ("test: 2024.10", "run.yaml:3: test: reads as the number 2024.1: start the path with `./`"),
        ("device: cuda:99", "there is no `cuda:99` on this machine"),
    ],
)
def test_a_bad_line(refusal, text, expected):
    assert expected in refusal(DATA + text)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", "run.yaml: the file is empty"),
        ("# A comment.", "run.yaml: the file is empty"),
        ("- source.npz", "run.yaml: the file is not a mapping"),
        ("source: source.npz", "target: this key is required"),
        ("target: target.npz", "source: this key is required"),
        ("sorce: source.npz", "run.yaml:1: sorce: unknown key: did you mean `source`?"),
        ("source: größe".encode("latin-1"), "run.yaml: not valid YAML in UTF-8"),
    ],
)
def test_a_bad_file(refusal, text, expected):
    assert expected in refusal(text)


def test_the_limits(refusal):
    padded = DATA + "#" * (MAX_BYTES - len(DATA))
    assert resolved(padded) == resolved()
    assert "at most 256 KiB" in refusal(padded + "#")
    aliases = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(6))
    for text in (aliases, "a: &a [*a]", "a: " + "[" * 30 + "]" * 30):
        assert "at most 20,000 values, 20 deep" in refusal(text)
    assert "20 deep" in refusal("- " * 2000)


@pytest.mark.parametrize(
    ("override", "expected"),
    [
        ("seed", "`seed` is not an override: write key=value"),
        ("stream..name=ordered", "is not an override"),
        ("stream.batch=1", "command line: stream.batch: unknown key: did you mean `batch_size`?"),
        ("method.aligners.mc.weight=1", "the list has no item `mc`: did you mean `mcc`?"),
        ("method.aligners.1.weight=1", "the list has no item `1`"),
        ("target=", "command line: target: is empty"),
        ("target=" + "x" * 300, "xxx"),
        ("target=~no-such-user/x", "is not a usable path"),
        ("monitor=[swd", "not valid YAML"),
    ],
)
def test_a_bad_override(refusal, override, expected):
    assert expected in refusal(DATA + "method: {aligners: [mcc]}", override)


CLEAN = DATA + "method:\n  aligners:\n  - name: mcc\n    weight: 0.001\n  source_free: true\nseed: 1000\n"


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace("0.001", "1e-3"),
        CLEAN.replace("0.001", "'0.001'"),
        CLEAN.replace("1000", "1_000"),
        CLEAN.replace("1000", "1e3"),
        CLEAN.replace("1000", "01000"),
        CLEAN.replace("true", "yes"),
        CLEAN.replace("- name", "  name"),
        CLEAN.replace("\n", "  \r\n"),
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        f"---\n{CLEAN}...\n",
    ],
    ids=range(11),
)
def test_other_spellings_give_the_same_config(text):
    assert resolved(text) == resolved(CLEAN)


def items(config, kind):
    return [(item["name"], item["weight"]) for item in config["method"][kind]]


@pytest.mark.parametrize(
    ("written", "overrides", "expected"),
    [
        ("mcc-sfd", ["method.aligners.mcc.weight=1e-3"], [("mcc", 0.001)]),
        ("mcc-sfd", ["method.aligners.0.weight=2"], [("mcc", 2)]),
        ("mcc-sfd", ["method.aligners=[{name: dann, weight: 3}]"], [("dann", 3)]),
        ("mcc-sfd", ["method.aligners=swd", "method.aligners.swd.weight=2"], [("swd", 2)]),
        ("mcc-sfd", ["method.aligners=swd", "method.aligners.weight=2"], [("swd", 2)]),
        ("sdaup", ["method.aligners.mcc.weight=2", "method=mcc-sfd"], [("mcc", 2)]),
        ("{aligners: [mcc], memories: [sfd]}", ["method.aligners.mcc.weight=2"], [("mcc", 2)]),
        ("{aligners: mcc, memories: sfd}", ["method.aligners.0.weight=2"], [("mcc", 2)]),
        (
            "{name: mcc-sfd, aligners: {mcc: {weight: 5}}}",
            ["method.aligners.mcc.temperature=1"],
            [("mcc", 5)],
        ),
    ],
)
def test_overrides_reach_into_methods(written, overrides, expected):
    config = resolved(f"{DATA}method: {written}", *overrides)
    assert items(config, "aligners") == expected
    assert [name for name, _ in items(config, "memories")] == ["sfd"]


def test_overrides_change_only_their_key_of_what_auto_chooses():
    expected = resolved()
    expected["method"]["iterations"] = 7
    expected["backbone"]["bottleneck"] = 5
    expected["stream"]["batch_size"] = 1
    assert resolved(DATA, "method.iterations=7", "backbone.bottleneck=5", "stream.batch_size=1") == expected


def test_a_list_without_a_name_is_the_whole_composition():
    config = resolved(DATA, "method.aligners=[mcc]")
    assert (len(config["method"]["aligners"]), config["method"]["memories"]) == (1, [])


def test_an_override_replaces_all_under_its_key():
    assert resolved(DATA + "stream: {name: epochs, epochs: 2}", "stream=ordered") == resolved(
        DATA + "stream: ordered"
    )


def test_paths_start_where_they_were_written(tmp_path, monkeypatch):
    for folder in ("configs", "home"):
        Path(folder).mkdir()
        shutil.copy("target.npz", folder)
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(tmp_path / "home"))
    text = "source: ../source.npz\ntarget: [target.npz, {path: target.npz}, ~/target.npz, other.npz]"
    config = resolved(text, "target.3=target.npz", "test=~/target.npz", file="configs/run.yaml")
    found = [Path(each["path"]).parent for each in (config["source"], *config["target"], config["test"])]
    assert found == [tmp_path / folder for folder in ("", "configs", "configs", "home", "", "home")]


@pytest.mark.parametrize("name", ["007", "2024", "2024_01", "2024-01-05", "2024-13-45", "a #1: b=c"])
def test_a_folders_name_stays_text(refusal, name):
    Path(name).mkdir()
    assert f"{name} holds no images" in refusal(DATA, f"target={name}")
    if "#" not in name:
        assert f"{name} holds no images" in refusal(f"{DATA}test: {name}")


def test_a_link_is_read_by_its_own_suffix():
    """As in the caches of DVC and of model hubs, whose files are named by their hash."""
    Path("target.npz").rename("9f86d081")
    Path("target.npz").symlink_to("9f86d081")
    assert resolved()["target"]["name"] == "arrays"
