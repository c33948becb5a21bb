"""Plugin files, broken and clashing plugins, and observers."""

import json
from importlib import invalidate_caches
from pathlib import Path

import numpy as np
import pytest
import torch

from ouda_core import Adapter, UserError
from ouda_core.registry.catalogue import Registry

HEADER = "from ouda_core import Entry, Memory, hookimpl\n"
MEMORY = (
    HEADER
    + '''
class Sharpen(Memory):
    class Options(Memory.Options):
        factor: float = 2.0
        """Multiplies the logits."""

    def refine(self, model, target, answer):
        return self.options.factor * answer.logits

@hookimpl
def ouda_register():
    return [Entry("memory", "sharpen", Sharpen, "Louder logits")]
'''
)
METHOD = "method={memories: [sharpen], source_free: true}"


def registering(expression):
    return f"{HEADER}@hookimpl\ndef ouda_register():\n    return {expression}\n"


@pytest.fixture
def package(workplace):
    """Lay out a package of one module, as an installer would."""

    def install(name, source):
        (workplace / f"site/{name}.py").write_text(source)
        (about := workplace / f"site/{name}-1.0.dist-info").mkdir()
        (about / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n")
        (about / "entry_points.txt").write_text(f"[ouda]\n{name} = {name}\n")
        invalidate_caches()

    return install


def row(output, word):
    return next(line for line in output.splitlines() if word in line)


def test_a_file_is_found_beside_its_config(ouda, vectors):
    Path("study").mkdir()
    Path("study/mine.py").write_text(MEMORY, encoding="utf-8-sig", newline="\r\n")
    Path("study/run.yaml").write_text("plugins: [mine.py]")
    assert ouda("run", "study/run.yaml", *vectors, METHOD, "--out", "first")[0] == 0
    assert ouda("run", "first/config.yaml", "--out", "again")[0] == 0
    assert Path("first/predictions.csv").read_text() == Path("again/predictions.csv").read_text()
    assert "Multiplies the logits." in ouda("show", "sharpen", "--plugin", "study/mine.py")[1]


def test_a_file_counts_once_however_it_is_named_and_an_edit_shows(workplace):
    Path("mine.py").write_text(MEMORY)
    assert Registry([Path("mine.py"), workplace / "mine.py"]).load("memory", "sharpen")().options.factor == 2
    Path("mine.py").write_text(MEMORY.replace("2.0", "3.0"))
    assert Registry([Path("mine.py")]).load("memory", "sharpen")().options.factor == 3


BROKEN = [
    ("import absent_library", "No module named 'absent_library'"),
    ("def", "SyntaxError"),
    ("raise SystemExit('no licence')", "no licence"),
    (HEADER + "def ouda_register(): ...", "`@hookimpl`"),
    (HEADER + "@hookimpl\ndef ouda_registr(): ...", "ouda_registr"),
    (HEADER + "@hookimpl\ndef ouda_step_finished(step): ...", "step"),
    (registering("1 / 0"), "ZeroDivisionError"),
    (registering("None"), "returns None"),
    (registering("Entry('memory', 'sharpen', Memory)"), "list of `Entry`"),
    (registering("[Entry('memory', 'sharpen', Memory), Memory]"), "list of `Entry`"),
    (registering("[Entry('memory', Memory, 'sharpen')]"), "Entry(kind, name"),
    (registering("[Entry('memories', 'sharpen', Memory)]"), "did you mean `memory`?"),
    (registering("[Entry('memory', 'sharpen', 'absent_module:Sharpen')]"), "absent_module"),
]


@pytest.mark.parametrize(("source", "cause"), BROKEN, ids=[cause for _, cause in BROKEN])
def test_a_broken_package_gives_its_cause_and_spares_the_others(ouda, package, vectors, source, cause):
    package("acme", source)
    package("zenith", registering("[Entry('memory', 'quiet', Memory, 'Does nothing')]"))
    status, output = ouda("list", "memory")
    assert status == 0
    assert "broken" in row(output, "acme")
    assert row(output, "quiet").split() == ["memory", "quiet", "zenith", "Does", "nothing"]
    assert ouda("check", *vectors, "method={memories: [quiet, gmm]}")[0] == 0
    status, output = ouda("check", *vectors, METHOD)
    assert status == 2
    assert "acme" in output
    assert cause in output


def test_a_broken_or_missing_file_stops_the_command(ouda, vectors):
    Path("mine.py").write_text("\n\nundefined")
    status, output = ouda("run", *vectors, "plugins=[mine.py]")
    assert status == 2
    assert "mine.py cannot be loaded: NameError: name 'undefined' is not defined (line 3)" in output
    status, output = ouda("run", *vectors, "plugins=[absent.py]")
    assert (status, "absent.py" in output, Path("runs").exists()) == (2, True, False)


def test_two_plugins_with_one_name_are_both_named(ouda, package, vectors):
    package("acme", MEMORY)
    Path("mine.py").write_text(MEMORY)
    status, output = ouda("check", *vectors, METHOD, "plugins=[mine.py]")
    assert status == 2
    assert f"both acme and {Path('mine.py').resolve()}" in output
    assert ouda("check", *vectors, "method=mcc-sfd", "plugins=[mine.py]")[0] == 0


@pytest.mark.parametrize(("suffix", "reader"), [(".npz", "mine"), (".other", "arrays")])
def test_a_plugin_reads_the_paths_that_it_recognises(ouda, package, vectors, suffix, reader):
    code = "from ouda_plugins.datasets.arrays import Arrays\nclass Mine(Arrays):\n"
    code += f"    recognises = staticmethod(lambda path: path.suffix == '{suffix}')\n"
    package("acme", code + registering("[Entry('dataset', 'mine', Mine)]"))
    assert f"name: {reader}" in ouda("check", *vectors)[1]


def test_built_ins_and_saved_models_find_a_built_in_that_has_given_way(vectors):
    inputs = np.load("data.npz")["x"] + 3
    Adapter.fit(None, *vectors, "method=sdaup").save("before.ouda")
    names = "[('memory', 'gmm'), ('backbone', 'features'), ('stream', 'shuffled')]"
    Path("mine.py").write_text(registering(f"[Entry(*each, object) for each in {names}]"))
    expected = Adapter.load("before.ouda").step(inputs)
    assert Adapter.load("before.ouda", plugins=["mine.py"]).step(inputs).equal(expected)
    assert Adapter.fit(None, *vectors, "method=sdaup", "plugins=[mine.py]").step(inputs).equal(expected)


def test_a_built_in_gives_way_to_a_plugin_that_has_its_name(ouda, vectors):
    Adapter.fit(None, *vectors).save("before.ouda")
    Path("mine.py").write_text(registering("[Entry('memory', 'columns', Memory)]"))
    mine = ["plugins=[mine.py]", "method={memories: [columns]}"]
    assert (
        "full" not in ouda("check", *vectors, *mine)[1].partition("memories:")[2].partition("source_free")[0]
    )
    # Built-in methods and saved models keep their own.
    assert "name: ouda:columns" in ouda("check", *vectors, mine[0])[1]
    assert "full: true" in ouda("check", *vectors, mine[0], "method.memories.columns.full=true")[1]
    Adapter.fit(None, *vectors, mine[0]).save("beside.ouda")
    inputs = np.load("data.npz")["x"] + 3
    expected = Adapter.load("before.ouda").step(inputs)
    assert Adapter.load("before.ouda", plugins=["mine.py"]).step(inputs).equal(expected)
    assert Adapter.load("beside.ouda").step(inputs).equal(expected)
    Adapter.fit(None, *vectors, *mine).save("mine.ouda")
    with pytest.raises(UserError, match="needs the memory `columns` of the plugin mine"):
        Adapter.load("mine.ouda")


def test_a_built_in_that_has_given_way_still_reads_its_files(ouda, vectors):
    Path("mine.py").write_text(
        "from ouda_core import Dataset\n" + registering("[Entry('dataset', 'libsvm', Dataset)]")
    )
    Path("rows.libsvm").write_text("1 1:1.5\n2 1:2.5\n")
    status, output = ouda("check", "source=rows.libsvm", "target=rows.libsvm", "plugins=[mine.py]")
    assert (status, "name: ouda:libsvm" in output) == (0, True)


def test_a_saved_model_names_the_plugin_that_it_lacks(vectors):
    Path("mine.py").write_text(MEMORY)
    adapter = Adapter.fit(None, *vectors, METHOD, "plugins=[mine.py]")
    adapter.save("model.ouda")
    with pytest.raises(UserError, match=r"(?s)model\.ouda.*`sharpen`.*plugin"):
        Adapter.load("model.ouda")
    batch = torch.eye(6)
    assert torch.equal(Adapter.load("model.ouda", plugins=["mine.py"]).predict(batch), adapter.predict(batch))


VANDAL = (
    HEADER
    + """@hookimpl
def ouda_step_finished(record):
    record.clear()
    raise OSError("the dashboard is down")
@hookimpl
def ouda_run_finished(result):
    result.clear()
    raise SystemExit("still down")
"""
)


def test_observers_see_everything_and_a_failing_one_costs_nothing(ouda, package, vectors, recorder, caplog):
    Path("vandal.py").write_text(VANDAL)
    package("recorder", recorder.read_text())
    Path("late.py").write_text(recorder.read_text().replace("seen", "late"))
    status, output = ouda("run", *vectors, "method=mcc-sfd", "plugins=[vandal.py, late.py]", "--out", "run")
    assert (status, "source_only" in output) == (0, True)
    steps, result = Path("run/steps.jsonl").read_text(), json.loads(Path("run/result.json").read_text())
    assert len(steps.splitlines()) == 3
    for name in ("seen", "late"):
        assert Path(f"run/{name}.jsonl").read_text() == steps
        assert json.loads(Path(f"run/{name}.json").read_text()) == result
    on_step, on_run = [each.message for each in caplog.records if each.name == "ouda"]
    assert "vandal.py" in on_step
    assert "the dashboard is down (line 5)" in on_step
    assert "still down" in on_run
