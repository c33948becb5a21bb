"""Models that cannot be opened: functions, TorchScript, quantised networks and ONNX."""

import gc
import pickle
import re
import shlex
import shutil
import warnings
import weakref
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from onnx import TensorProto, helper, numpy_helper
from PIL import Image
from torch import nn

from ouda_core import Adapter, Preprocessing, UserError

CLASSES = ("cat", "dog", "eel")
RANDOM = np.random.default_rng(0)
LABELS = np.arange(24) % 3
PIXELS = (60 + 100 * np.eye(3)[LABELS][:, None, None] + RANDOM.integers(0, 90, (24, 10, 12, 3))).astype(
    np.uint8
)
CHANNELS_FIRST = torch.from_numpy(PIXELS).permute(0, 3, 1, 2)
FLOATS = CHANNELS_FIRST / 255
LOGITS = 8 * FLOATS.mean((2, 3))
AS_TRAINED = Preprocessing(size=(10, 12))

FORMS = {
    "bytes": lambda _: PIXELS,
    "grey": lambda _: PIXELS[..., 0],
    "words": lambda _: PIXELS.astype(np.uint16) * 257,
    "doubles": lambda _: PIXELS / 255,
    "floats to 255": lambda _: PIXELS.astype(np.float32),
    "tensor": lambda _: FLOATS,
    "tensor of bytes": lambda _: CHANNELS_FIRST,
    "list of tensors": lambda _: list(FLOATS),
    "arrays of many sizes": lambda _: [each[: 10 - row % 4] for row, each in enumerate(PIXELS)],
    "PIL": lambda _: [Image.fromarray(each[:, : 12 - row % 4]) for row, each in enumerate(PIXELS)],
    "paths": lambda folder: [saved(each, folder / f"{row}.png") for row, each in enumerate(PIXELS)],
}


def saved(pixels, file):
    Image.fromarray(pixels).save(file)
    return str(file)


def values_of(picture):
    return np.array(Image.open(picture) if isinstance(picture, str) else np.asarray(picture))


class Service:
    """A client's stand-in, which keeps what it was sent, and answers in JSON's lists."""

    def __init__(self):
        self.calls = []

    def __call__(self, batch):
        self.calls.append((type(batch), type(batch[0]), [values_of(each) for each in batch]))
        return [[0.7, 0.3, 0.0]] * len(batch)


def by_colour(pixels):
    return torch.tensor(pixels.mean((1, 2)) * 8 / 255).softmax(1).numpy()


def brightened(adapter, batch, amount):
    """Runs the function as a memory's correction of the input would."""
    engine = adapter._session.engine
    inputs = engine.network.placed(engine.prepare(batch), engine.device)
    return engine.trunk.layers(inputs + amount)


@pytest.mark.parametrize("form", FORMS)
def test_pictures_arrive_as_they_were_given_and_once(form, tmp_path):
    batch, service = FORMS[form](tmp_path), Service()
    adapter = Adapter.wrap(service, source=(batch, LABELS), method="source-only", device="cpu")
    service.calls.clear()
    answers = adapter.step(batch)
    ((container, kind, pictures),) = service.calls
    assert (container, kind) == (type(batch), type(batch[0]))
    for found, given in zip(pictures, map(values_of, batch), strict=True):
        assert found.dtype == given.dtype
        np.testing.assert_array_equal(found, given)
    torch.testing.assert_close(answers, torch.tensor([[0.7, 0.3, 0.0]] * 24))


def test_the_default_watches_the_pictures_and_asks_once_while_they_are_clean():
    pixels, service = np.random.default_rng(1).integers(60, 200, (240, 10, 12, 3), np.uint8), Service()
    adapter = Adapter.wrap(service, source=(pixels[:200], np.arange(200) % 3))
    service.calls.clear()
    adapter.step(pixels[200:])
    np.testing.assert_array_equal([pictures for _, _, pictures in service.calls], [pixels[200:]])
    assert not adapter.health().alarm
    adapter.step(pixels[200:] // 3)
    assert adapter.health().alarm


@pytest.mark.parametrize("form", FORMS)
def test_corrected_pictures_keep_their_form_and_range(form, tmp_path):
    batch, service = FORMS[form](tmp_path), Service()
    brightened(Adapter.wrap(service, source=(batch, LABELS), method="source-only", device="cpu"), batch, 0.2)
    container, kind, pictures = service.calls[-1]
    assert (container, kind) == (type(batch), type(batch[0]))
    white = {"words": 65535, "doubles": 1, "tensor": 1, "list of tensors": 1}.get(form, 255)
    for found, given in zip(pictures, map(values_of, batch), strict=True):
        assert found.dtype == given.dtype
        np.testing.assert_allclose(found, np.minimum(given + 0.2 * white, white), rtol=1e-5)


def test_normalised_floats_are_not_clipped():
    batch, service = 4 * FLOATS - 2, Service()
    brightened(Adapter.wrap(service, source=(batch, LABELS), method="source-only", device="cpu"), batch, -3)
    np.testing.assert_allclose(service.calls[-1][2], batch - 3, atol=1e-5)


def test_some_rows_of_a_batch_keep_their_originals():
    batch, service = PIXELS / 255, Service()
    engine = Adapter.wrap(service, source=(batch, LABELS), method="source-only")._session.engine
    engine.receive(engine.prepare(batch)[np.array([5, 2])]).source_logits()
    np.testing.assert_array_equal(service.calls[-1][2], batch[[5, 2]])


def test_a_mirrored_view_has_the_form_of_the_batch():
    service = Service()
    Adapter.wrap(
        service, classes=CLASSES, shape=(10, 12, 3), method={"memories": ["views"], "source_free": True}
    ).step(PIXELS)
    assert any(np.array_equal(pictures, PIXELS[:, :, ::-1]) for _, _, pictures in service.calls)


def test_a_function_that_writes_into_its_input_spoils_nothing():
    def careless(pixels):
        answers, pixels[:] = by_colour(pixels), 0
        return answers

    batch = PIXELS.copy()
    Adapter.wrap(careless, source=(batch, LABELS)).step(batch)
    np.testing.assert_array_equal(batch, PIXELS)


def test_the_source_is_not_kept():
    pictures = [Image.fromarray(each) for each in PIXELS]
    adapter, last = Adapter.wrap(Service(), source=(pictures, LABELS)), weakref.ref(pictures[-1])
    del pictures
    gc.collect()
    assert last() is None
    assert adapter.classes == ("0", "1", "2")


def test_without_a_source_it_is_first_called_by_a_step():
    adapter = Adapter.wrap(service := Service(), classes=CLASSES)
    assert not service.calls
    assert adapter.step(PIXELS).argmax(1).tolist() == [0] * 24
    assert adapter.step(PIXELS[:0]).shape == (0, 3)


@pytest.mark.parametrize(
    "answer",
    [
        lambda logits: logits,
        lambda logits: logits.log_softmax(1).numpy()[..., None, None],
        lambda logits: [logits.softmax(1).numpy()],
        lambda logits: (logits.argmax(1), logits.softmax(1)),
        lambda logits: {"features": logits[:, :2], "logits": logits},
    ],
)
def test_answers_in_their_usual_forms(answer):
    adapter = Adapter.wrap(
        lambda batch: answer(8 * batch.mean((2, 3))), source=(FLOATS, LABELS), method="source-only"
    )
    torch.testing.assert_close(adapter.step(FLOATS), LOGITS.softmax(1))
    torch.testing.assert_close(adapter.step(FLOATS[:1]), LOGITS[:1].softmax(1))


def test_one_probability_and_a_part_of_the_classes():
    two = Adapter.wrap(lambda batch: by_colour(batch)[:, 1], classes=["no", "yes"])
    torch.testing.assert_close(two.step(PIXELS)[:, 1], LOGITS.softmax(1)[:, 1])
    some = Adapter.wrap(by_colour, source=(PIXELS[:2], ["cat"] * 2), classes={2: "eel", 0: "cat"})
    torch.testing.assert_close(some.predict(PIXELS), LOGITS[:, [2, 0]].softmax(1))


@pytest.mark.parametrize(
    ("function", "given", "message"),
    [
        (lambda batch: by_colour(batch).argmax(1), {}, "a row of probabilities or logits"),
        (lambda batch: by_colour(batch) * np.nan, {}, "NaN"),
        (lambda batch: np.full((len(batch), 3), 0.8), {}, "multi-label"),
        (lambda batch: {"a": by_colour(batch), "b": by_colour(batch)}, {}, "several outputs.*a, b"),
        (lambda batch: batch.softmax(1), {}, "fails on these pictures: AttributeError"),
        (by_colour, {"source": None}, "give `source`, or a list"),
        (by_colour, {"classes": ["a", "b"]}, "give 3 names"),
        (by_colour, {"classes": {0: "a", 3: "b"}}, "from 0 to 2"),
        (by_colour, {"method": "tent"}, "needs gradients.*`source-only`"),
        (by_colour, {"leave_alone": [0]}, "leave_alone"),
    ],
)
def test_refusals(function, given, message):
    with pytest.raises(UserError, match=message):
        Adapter.wrap(function, **{"source": (PIXELS, LABELS)} | given)


@pytest.mark.parametrize(
    "batch", [PIXELS[0], PIXELS * np.nan, "cat.png", [b"\x89PNG"], {"a": 1}, PIXELS[:, 0, 0]]
)
def test_a_bad_batch_never_reaches_the_function(batch):
    adapter = Adapter.wrap(service := Service(), classes=CLASSES)
    with pytest.raises(UserError, match="batch"):
        adapter.step(batch)
    assert not service.calls


def test_a_service_that_is_down_leaves_no_trace(same):
    def client(batch):
        if len(batch) == 5:
            raise TimeoutError
        return by_colour(batch)

    adapter = Adapter.wrap(client, source=(PIXELS, LABELS))
    before = adapter.state_dict()
    with pytest.raises(TimeoutError):
        adapter.step(PIXELS[:5])
    assert same(adapter.state_dict(), before)


def test_saving_and_loading(tmp_path):
    adapter = Adapter.wrap(by_colour, source=(PIXELS, LABELS), classes=CLASSES)
    adapter.step(PIXELS // 3)
    adapter.save(file := tmp_path / "model.ouda")
    with pytest.raises(UserError, match="module=function"):
        Adapter.load(file)
    twins = Adapter.load(file, module=by_colour), adapter.fork(), pickle.loads(pickle.dumps(adapter))
    expected = adapter.step(PIXELS // 4)
    assert all(each.step(PIXELS // 4).equal(expected) for each in twins)
    with pytest.raises(UserError, match="2 scores, but has 3 classes"):
        Adapter.load(file, module=lambda batch: by_colour(batch)[:, :2]).step(PIXELS)
    with pytest.raises(UserError, match="cannot be opened"):
        adapter.export()
    with pytest.raises(UserError, match="cannot put a function into ONNX"):
        adapter.save_onnx(tmp_path / "model.onnx")


def test_a_function_of_rows_is_an_estimator(tmp_path):
    rows = PIXELS.mean((1, 2))
    function = lambda rows: by_colour(rows[:, None, None])  # noqa: E731
    Adapter.wrap(function, source=(rows, LABELS)).save(file := tmp_path / "model.ouda")
    torch.testing.assert_close(Adapter.load(file, module=function).step(rows), LOGITS.softmax(1))


def network():
    torch.manual_seed(0)
    return nn.Sequential(
        nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(4, 3)
    )


def quantised(module):
    stubs = torch.ao.quantization.QuantWrapper(module.eval())
    stubs.qconfig = torch.ao.quantization.get_default_qconfig(torch.backends.quantized.engine)
    (observed := torch.ao.quantization.prepare(stubs))(FLOATS)
    return torch.ao.quantization.convert(observed)


@pytest.mark.parametrize(
    "closing",
    [torch.jit.script, lambda module: torch.jit.freeze(torch.jit.trace(module.eval(), FLOATS)), quantised],
)
def test_torchs_closed_models(closing):
    with warnings.catch_warnings(action="ignore"):
        model = closing(network())
    adapter = Adapter.wrap(model, source=(PIXELS, LABELS), preprocessing=AS_TRAINED)
    with torch.no_grad():
        expected = model.eval()(FLOATS).softmax(1)
    torch.testing.assert_close(adapter.predict(PIXELS), expected)
    torch.testing.assert_close(Adapter.wrap(model, shape=(3, 10, 12)).predict(FLOATS), expected)


def onnx_file(file, *, size="N", sides=(10, 12), in_bytes=False, beside=False):
    """Gives `LOGITS`, from bytes with the channels last, or from floats with the channels first."""
    kind, shape = (TensorProto.UINT8, [*sides, 3]) if in_bytes else (TensorProto.FLOAT, [3, *sides])
    nodes = [
        helper.make_node("Cast", ["x"], ["floats"], to=TensorProto.FLOAT),
        helper.make_node(
            "ReduceMean", ["floats"], ["means"], axes=[1, 2] if in_bytes else [2, 3], keepdims=0
        ),
        helper.make_node("MatMul", ["means", "weights"], ["y"]),
    ]
    graph = helper.make_graph(
        nodes,
        "colours",
        [helper.make_tensor_value_info("x", kind, [size, *shape])],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, [size, 3])],
        [numpy_helper.from_array(np.eye(3, dtype=np.float32) * (8 / 255 if in_bytes else 8), "weights")],
    )
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 13)])
    onnx.save(model, file, save_as_external_data=beside, size_threshold=0)
    return Path(file)


@pytest.mark.parametrize(
    ("written", "batch", "preprocessing"),
    [
        ({}, FLOATS, None),
        ({"size": 5}, FLOATS.double().numpy(), None),
        ({"size": 1}, PIXELS, AS_TRAINED),
        ({"in_bytes": True}, PIXELS, None),
        ({"in_bytes": True}, list(map(Image.fromarray, PIXELS)), None),
    ],
)
def test_a_session_as_it_is(tmp_path, written, batch, preprocessing):
    session = onnxruntime.InferenceSession(
        onnx_file(tmp_path / "model.onnx", **written), providers=["CPUExecutionProvider"]
    )
    for source in ((batch, LABELS), None):
        adapter = Adapter.wrap(session, source=source, preprocessing=preprocessing)
        torch.testing.assert_close(adapter.predict(batch), LOGITS.softmax(1))


def test_the_model_file_holds_an_onnx_file(tmp_path):
    (tmp_path / "parts").mkdir()
    adapter = Adapter.wrap(onnx_file(tmp_path / "parts" / "model.onnx", beside=True))
    adapter.save(tmp_path / "model.ouda")
    (tmp_path / "parts").rename(tmp_path / "gone")
    for twin in (Adapter.load(tmp_path / "model.ouda"), pickle.loads(pickle.dumps(adapter))):
        torch.testing.assert_close(twin.step(FLOATS), LOGITS.softmax(1))
    with pytest.raises(UserError, match=r"takes floats.*`preprocessing`"):
        adapter.step(PIXELS)


@pytest.mark.slow
@pytest.mark.parametrize("written", [{}, {"size": 1, "in_bytes": True}])
def test_an_onnx_file_is_written_with_its_corrections(tmp_path, written):
    labels = np.arange(300) % 3
    noise = np.random.default_rng(1).integers(0, 90, (300, 10, 12, 3))
    pixels = (60 + 100 * np.eye(3)[labels][:, None, None] + noise).astype(np.uint8)
    file, faded = onnx_file(tmp_path / "model.onnx", **written), pixels[200:] // [1, 2, 3]
    adapter = Adapter.wrap(file, source=(pixels[:200], labels[:200]), preprocessing=AS_TRAINED)
    for _ in range(2):
        adapter.step(faded := faded.astype(np.uint8))
    assert (adapter.predict(faded) - adapter.predict(faded, adapted=False)).abs().max() > 0.05
    adapter.save_onnx(tmp_path / "adapted.onnx")
    found = Adapter.wrap(tmp_path / "adapted.onnx").predict(faded)
    torch.testing.assert_close(found, adapter.predict(faded), rtol=0, atol=1e-3)


def test_the_commands_take_an_onnx_file(cli, made, rows, tmp_path):
    onnx_file(tmp_path / "model.onnx", size=1)
    framed, source = "backbone.preprocessing={size: [10, 12]}", made / "day"
    assert "100.0% of 24" in cli("fit", "model.onnx", f"source={source}", framed, "--out", "model.ouda").out
    cli("adapt", "model.onnx", made / "frames", framed, "--source", source, "--out", "direct.csv")
    (tmp_path / "model.onnx").unlink()
    cli("adapt", "model.ouda", made / "frames", "--out", "fitted.csv")
    assert rows("direct.csv") == rows("fitted.csv")
    assert {row["prediction"] for row in rows("fitted.csv")} <= set(CLASSES)


def test_the_manuals_examples(cli, made, rows, tmp_path):
    page = (Path(__file__).parents[2] / "docs" / "own-model.md").read_text(encoding="utf-8")
    code, commands = re.findall(r"(?s)```\w+\n(.*?)```", page.partition("## A model that cannot be")[2])[:2]
    exec(code, names := {"Adapter": Adapter, "client": by_colour, "pictures": PIXELS, "labels": LABELS})
    assert names["probabilities"].argmax(1).tolist() == LABELS.tolist()
    onnx_file(tmp_path / "model.onnx", sides=("height", "width"))
    shutil.copytree(made / "day", "photos")
    shutil.copytree(made / "frames", "frames")
    for line in commands.splitlines():
        cli(*shlex.split(line)[1:])
    assert len(rows("onnx.csv")) == 21


def test_a_run_on_arrays_of_floats(run, tmp_path):
    np.savez(data := tmp_path / "floats.npz", x=FLOATS.permute(0, 2, 3, 1).numpy(), y=LABELS)
    config = {"source": str(data), "target": str(data), "backbone": str(onnx_file(tmp_path / "model.onnx"))}
    assert run(config).result["accuracy"]["online"] == 100


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([], "no `preprocessing`"),
        (["backbone=absent.onnx"], "absent.onnx cannot be read"),
        (["backbone=empty.onnx"], "holds no network"),
        (["backbone.preprocessing={size: [8, 8]}"], "the model fails on these pictures"),
        (["backbone.preprocessing={size: [10, 12]}", "method=tent"], "needs gradients"),
    ],
)
def test_the_commands_refusals(cli, made, tmp_path, words, message):
    (tmp_path / "empty.onnx").touch()
    model = onnx_file(tmp_path / "model.onnx")
    assert message in cli("fit", model, f"source={made / 'day'}", *words, "--out", "m.ouda", status=2).err
