from pathlib import Path

import pytest

from ouda_core.experiments.sweep.reading import read_sweep
from ouda_core.experiments.sweep.trials import plan_trials
from ouda_plugins.datasets.arrays import Arrays

BENCHMARKS = Path(__file__).parents[3] / "benchmarks"


def planned(*words, file="sweep.yaml"):
    return plan_trials(read_sweep(Path(file), words))


def test_methods_have_their_own_settings_grid_and_tasks(project):
    project("""\
methods:
  source-only:
  offline: {method: {name: mcc, iterations: 3}, stream: epochs, stream.epochs: 2}
  α: {method: mcc-sfd, tasks: [B→A], grid: {method.memories.sfd.weight: [0.5, 5], seed: [7]}}
grid: {seed: [0, 1]}
""")
    trials = planned()
    assert [(each.method, each.task, each.config["seed"]) for each in trials] == [
        *(
            (method, task, seed)
            for method in ("source-only", "offline")
            for task in ("A→B", "B→A")
            for seed in (0, 1)
        ),
        *[("α", "B→A", 7)] * 2,
    ]
    offline, alpha = trials[4].config, trials[-1]
    assert (offline["stream"]["name"], offline["stream"]["epochs"], offline["method"]["iterations"]) == (
        "epochs",
        2,
        3,
    )
    assert alpha.settings == {"method.memories.sfd.weight": 5}
    assert (alpha.config["method"]["memories"][0]["weight"], alpha.config["method"]["iterations"]) == (5, 1)


def test_a_label_alone_names_the_method_whatever_the_base_has(project):
    project("methods: {dann: {stream.batch_size: 2}}\n")
    trial = planned("base.method=mcc")[0]
    assert [each["name"] for each in trial.config["method"]["aligners"]] == ["dann"]


def test_without_tasks_and_methods_the_labels_come_from_the_config(project):
    project(start="base: {source: a.npz, target: b.npz}\ngrid: {method: [mcc, dann]}\n")
    assert [(each.task, each.method) for each in planned()] == [("a→b", "mcc"), ("a→b", "dann")]


def test_a_recipe_keeps_its_own_paths_and_its_optimizer(project):
    Path("configs").mkdir()
    Path("configs/run.yaml").write_text(
        "source: ../a.npz\ntarget: ../b.npz\nmethod: {name: mcc, optimizer: {learning_rate: 0.5}}\n"
    )
    project(start="recipe: configs/run.yaml\nmethods: [dann]\n")
    (trial,) = planned()
    assert trial.config["source"]["path"] == str(Path("a.npz").resolve())
    assert (trial.blueprint.method.label, trial.config["method"]["optimizer"]["learning_rate"]) == (
        "dann",
        0.5,
    )


def test_overrides(project):
    project("methods: {mcc: , v1.5: dann}\ngrid: {seed: [0, 1], stream.batch_size: [2]}\n")
    trials = planned(
        "tasks=B→A",
        "methods=[v1.5]",
        "seed=4",
        "grid.stream.batch_size=[3,4]",
        "stream=ordered",
        "methods.v1.5.method.iterations=9",
        "base.backbone.bottleneck=5",
    )
    assert [(each.task, each.method, each.settings) for each in trials] == [
        ("B→A", "v1.5", {"stream.batch_size": size}) for size in (3, 4)
    ]
    config = trials[0].config
    assert (config["seed"], config["method"]["iterations"], config["backbone"]["bottleneck"]) == (4, 9, 5)
    assert (config["stream"]["name"], config["stream"]["batch_size"]) == ("ordered", 3)


def test_data_paths_start_at_the_file_or_at_data(project, write_vectors, monkeypatch, tmp_path):
    project("methods: [mcc]\n")
    for name in "ab":
        write_vectors(tmp_path / f"elsewhere/2024/{name}.npz")
    monkeypatch.chdir("elsewhere")
    assert planned(file="../sweep.yaml")[0].config["source"]["path"] == str(tmp_path / "a.npz")
    config = planned("data=2024", "test=../b.npz", file="../sweep.yaml")[0].config
    assert config["source"]["path"] == str(tmp_path / "elsewhere/2024/a.npz")
    assert config["test"]["path"] == str(tmp_path / "b.npz")


def test_each_data_set_is_read_once(project, monkeypatch):
    read, calls = Arrays.read, []
    monkeypatch.setattr(Arrays, "read", lambda self: calls.append(self.options.path.name) or read(self))
    project("methods: [mcc, dann]\ngrid: {seed: [0, 1]}\n")
    assert len(planned()) == 8
    assert calls == ["a.npz", "b.npz"]


def test_labels_become_distinct_and_harmless_folder_names(project):
    project(f"methods: {{α: mcc, β: mcc, ../../x: mcc, MCC: mcc, mcc: , {'long' * 90}: mcc}}\n")
    names = [trial.name for trial in planned("tasks=A→B")]
    assert len({name.casefold() for name in names}) == 6
    assert all(name.isascii() and "/" not in name and len(name) < 200 for name in names)


@pytest.mark.parametrize(
    ("more", "words", "message"),
    [
        ("gird: {seed: [0]}", [], "sweep.yaml:9: gird: unknown key: did you mean `grid`?"),
        ("seed: 1", [], "sweep.yaml:9: seed: this is a key of a config: put it under `base`"),
        ("methods:\n  mcc:\n  dnan:", [], "sweep.yaml:11: method: there is no method `dnan`"),
        (
            "methods:\n  x:\n    method:\n      name: mcc\n      iteration: 2",
            [],
            "sweep.yaml:13: method.iteration:",
        ),
        (
            "methods:\n  mcc:\n    tasks: [A→C]",
            [],
            "sweep.yaml:11: methods.mcc.tasks: the file has no label `A→C`",
        ),
        ("methods:\n  mcc: 3", [], "sweep.yaml:10: methods.mcc: should be a method's name or a mapping"),
        ("methods:\n  - mcc: {}", [], "sweep.yaml:10: methods.0: a list holds names"),
        ("methods:\n  mcc: {grid: [1]}", [], "sweep.yaml:10: methods.mcc.grid: should be a mapping"),
        ("methods:\n  mcc-sfd: {method.source_free: true}", [], "`sfd` needs source data"),
        ("methods:\n  mcc: {method.adapt: last-stage}", [], "method.adapt"),
        ("methods:\n  mcc: {tasks: [A→B]}", ["tasks=B→A"], "no trial is left"),
        ("grid:\n  stream.batch_size:\n    - 4\n    - 0", [], "sweep.yaml:12: stream.batch_size:"),
        ("grid:\n  seed: 3", [], "sweep.yaml:10: grid.seed: should be a list"),
        ("grid:\n  seed: []", [], "sweep.yaml:10: grid.seed: should be a list"),
        ("grid:\n  stream: {batch_size: [1]}", [], "`stream.KEY: [1, 2]`"),
        ("grid:\n  seed: [1, 1]", [], "sweep.yaml:10: grid.seed: a value is there twice"),
        ("grid:\n  seed: [1, 1.0]", [], "is there twice"),
        ("  C→A: {source: c.npz, target: a.npz}", [], "sweep.yaml:9: source: "),
        ("  C→A: {source: a.npz}", [], "target: this key is required\nIn the trial C→A."),
        ("resources:\n  workers: 0", [], "sweep.yaml:10: resources.workers:"),
        ("resources:\n  slurm: {sbatch: {job_name: x}}", [], "the sweep sets `job-name` itself"),
        ("recipe: ofice31", [], "sweep.yaml:9: recipe: "),
        ("", ["data=nowhere"], "command line: data: "),
        ("", ["sed=1"], "command line: sed: unknown key: did you mean `seed`?"),
        ("", ["device=cuda:99"], "there is no `cuda:99`"),
        ("", ["target=a.npz"], "would make the labels of `tasks` untrue"),
        ("methods: [mcc]", ["method=dann"], "would make the labels of `methods` untrue"),
        ("methods: [mcc]", ["methods=[mc]"], "command line: methods: the file has no label `mc`"),
    ],
)
def test_a_fault_is_named_before_anything_is_written(project, sweep, more, words, message):
    project(more + "\n")
    done = sweep(*words)
    assert (done.status, Path("out").exists()) == (2, False)
    assert message in done.err


def test_too_many_trials_are_refused_before_any_data_is_read(project, sweep):
    project("grid:\n" + "".join(f"  {key}: {list(range(1, 101))}\n" for key in ("seed", "a", "b", "c", "d")))
    Path("a.npz").unlink()
    assert "20,000,000,000 trials, but a sweep holds at most 5,000" in sweep().err


def test_the_office31_benchmark(tmp_path, write_vectors):
    for name in ("amazon", "dslr", "webcam"):
        write_vectors(tmp_path / f"office31-resnet50/{name}.npz")
    trials = planned(f"data={tmp_path}", "seed=0", file=BENCHMARKS / "office31.yaml")
    for trial in trials:
        domains = [Path(trial.config[side]["path"]).name[0].upper() for side in ("source", "target")]
        assert trial.task == "→".join(domains)
    assert len({trial.task for trial in trials}) == 6
    by_label = {trial.method: trial for trial in trials}
    for aligner in ("dann", "cdan", "mcc"):
        for memories in ([], ["sfd"], ["ewc"], ["gmm"]):
            method = by_label["-".join([aligner, *memories])].blueprint.method
            assert [each.name for each in (*method.aligners, *method.memories)] == [aligner, *memories]
            assert method.uses_source == (memories != ["gmm"])


def test_the_digits_benchmark_scores_on_the_test_sets(real_data):
    trials = planned(f"data={real_data}", "seed=0", file=BENCHMARKS / "digits.yaml")
    scored = [trial.config["test"] or trial.config["target"] for trial in trials]
    assert {(trial.task, Path(each["path"]).stem) for trial, each in zip(trials, scored, strict=True)} == {
        ("MNIST→USPS", "usps-test"),
        ("USPS→MNIST", "mnist-test"),
    }


@pytest.mark.parametrize(
    ("recipe", "label"),
    [
        ("usps-mnist", "sdaup"),
        ("usps-mnist-offline", "sdaup, offline"),
        ("usps-mnist-augmented", "sdaup, augmented"),
    ],
)
def test_a_digits_recipe_is_the_row_that_was_measured(real_data, tmp_path, recipe, label):
    words = (f"data={real_data}", "seed=0", "tasks=[USPS→MNIST]")
    (row,) = (each for each in planned(*words, file=BENCHMARKS / "digits.yaml") if each.method == label)
    file = tmp_path / "sweep.yaml"
    task = "USPS→MNIST: {source: digits/usps-train.npz, target: digits/mnist-test.npz}"
    file.write_text(f"recipe: {recipe}\ntasks:\n  {task}\n", encoding="utf-8")
    (shipped,) = planned(*words, file=file)
    for key in ("backbone", "stream", "method"):
        assert shipped.config[key] == row.config[key]
