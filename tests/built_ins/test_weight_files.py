"""Checkpoints as training scripts write them."""

import argparse
import collections
import io
import pickle
import tarfile
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch
from torch import nn
from torch.optim.swa_utils import AveragedModel

from ouda_core import UserError
from ouda_plugins.backbones.weights import load_weight_file

CALLS = []


class Settings(dict):
    """Like Lightning's `AttributeDict`."""


class Recorded:
    """Unpickling it calls `record`."""

    def __reduce__(self):
        return record, ()


def record():
    CALLS.append("called")


def network(seed):
    with torch.random.fork_rng([]):
        torch.manual_seed(seed)
        features = nn.Sequential(nn.Linear(4, 5), nn.BatchNorm1d(5))
        return nn.Sequential(collections.OrderedDict(features=features, fc=nn.Linear(5, 3)))


MODEL, AVERAGE = network(1).state_dict(), network(2).state_dict()


def behind(prefix, state=MODEL):
    return {prefix + name: value for name, value in state.items()}


def optimizer_state():
    model = network(3)
    optimizer = torch.optim.Adam(model.parameters())
    model(torch.ones(2, 4)).sum().backward()
    optimizer.step()
    return optimizer.state_dict()


def extras():
    return {
        "optimizer": optimizer_state(),
        "args": argparse.Namespace(rate=0.1, data=Path("data"), device=torch.device("cpu"), kind=int),
        "best": np.float64(0.9),
        "epoch": np.int64(3),
        "losses": np.arange(3.0),
        "generator": np.random.RandomState(0),
        "hyper_parameters": Settings(rate=0.1),
        "history": collections.defaultdict(list, loss=[1.0]),
        "seen": frozenset({1}),
    }


@pytest.fixture
def file(tmp_path):
    return tmp_path / "checkpoint.pt"


def assert_loads(file, expected=MODEL, **options):
    load_weight_file(module := network(0), file, **options)
    torch.testing.assert_close(module.state_dict(), expected, rtol=0, atol=0)


LAYOUTS = {
    "plain": MODEL,
    "any key": {"net": MODEL},
    "nested keys": {"state": {"models": {"classifier": MODEL}}},
    "a list": [MODEL, {"epoch": 3}],
    "an own dict": Settings(weights=MODEL),
    "beside plain values": {**MODEL, "epoch": 3},
    "Lightning": {"state_dict": behind("model.") | {"criterion.weight": torch.ones(3)}},
    "only an average": {"state_dict_ema": behind("module.")},
    "torch's average": AveragedModel(network(1)).state_dict(),
    "nested wrappers": behind("_orig_mod.module.net._orig_mod."),
    "an inner wrapper": {name.replace("features.", "features.module."): MODEL[name] for name in MODEL},
    "no counter": {name: value for name, value in MODEL.items() if "num_batches" not in name},
    "the same twice": {"best": MODEL, "last": behind("module.")},
    "another network too": {"student": MODEL, "teacher": AVERAGE | {"fc.weight": torch.ones(9, 5)}},
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_weights_are_found_under_any_key_or_prefix(layout, file, caplog):
    torch.save(LAYOUTS[layout], file)
    assert_loads(file)
    assert not caplog.text


def test_a_prefix_in_safetensors_and_a_network_that_is_wrapped_itself(tmp_path):
    safetensors.torch.save_file(behind("model."), file := tmp_path / "model.safetensors")
    load_weight_file(wrapped := nn.DataParallel(network(0)), file)
    torch.testing.assert_close(wrapped.module.cpu().state_dict(), MODEL)


@pytest.mark.parametrize("zipped", [True, False], ids=["today's format", "before 1.6"])
def test_what_lies_beside_the_weights_is_neither_refused_nor_run(zipped, file):
    torch.save({"model": MODEL, "hook": Recorded(), **extras()}, file, _use_new_zipfile_serialization=zipped)
    allowed = set(torch.serialization.get_safe_globals())
    assert_loads(file)
    assert CALLS == []
    assert set(torch.serialization.get_safe_globals()) == allowed


def test_what_the_caller_has_allowed_stays_allowed(file):
    torch.save({"model": MODEL, "args": argparse.Namespace()}, file)
    with torch.serialization.safe_globals([argparse.Namespace]):
        assert_loads(file)
        assert torch.load(file, weights_only=True)["args"] == argparse.Namespace()


def test_a_file_without_checksums(file):
    with torch.utils.serialization.config.patch({"save.compute_crc32": False}):
        torch.save(MODEL, file)
    assert_loads(file)


@pytest.mark.parametrize(
    ("saved", "main", "other"),
    [
        ({"state_dict_ema": AVERAGE, "state_dict": MODEL}, "state_dict", "state_dict_ema"),
        ({"model": behind("module."), "model_ema": behind("module.", AVERAGE)}, "model.module", "model_ema"),
        (MODEL | behind("ema.", AVERAGE), ".", "ema"),
    ],
)
def test_the_trained_model_is_taken_before_its_average_but_not_silently(saved, main, other, file, caplog):
    torch.save(saved, file)
    assert_loads(file, AVERAGE, key=other)
    assert_loads(file, key=main)
    assert not caplog.text
    assert_loads(file, key="")
    assert all(words in caplog.text for words in (f"Took `{main}`", f"`{other}", "backbone.weights_key"))


def test_two_sets_of_equal_standing_need_a_choice(file):
    torch.save({"state_dict": behind("student.") | behind("teacher.", AVERAGE)}, file)
    both = r"`state_dict\.student` and `state_dict\.teacher`"
    for key, way_out in [("", "weights_key"), ("state_dict", "weights_key"), (None, "a file of its own")]:
        with pytest.raises(UserError, match=f"{both}: .*{way_out}"):
            load_weight_file(network(0), file, key=key)
    with pytest.raises(UserError, match=f"no weights under `ema`, but under {both}"):
        load_weight_file(network(0), file, key="ema")
    assert_loads(file, AVERAGE, key="state_dict.teacher")


@pytest.mark.parametrize(
    ("saved", "message"),
    [
        ({"net": behind("model.", MODEL | {"fc.bias": torch.ones(9)})}, r"size mismatch for fc\.bias"),
        ({name: MODEL[name] for name in list(MODEL)[:-1]}, r"lacks `fc\.bias`"),
        (behind("module.", MODEL | {"more.weight": torch.ones(1)}), r"has no `more\.weight`"),
        (MODEL | {"fc.bias": np.ones(3)}, r"`fc\.bias` is an object that cannot be read safely"),
        ({"model": network(1), "epoch": 3}, r"save `model\.state_dict\(\)`"),
        ({"model": MODEL, "recent": collections.deque([1, 2])}, "cannot be read safely.*weights_only=False"),
    ],
)
def test_a_checkpoint_that_cannot_serve(saved, message, file):
    torch.save(saved, file)
    with pytest.raises(UserError, match=message):
        load_weight_file(network(0), file)


def write_tar(file):
    with tarfile.open(file, "w", format=tarfile.PAX_FORMAT) as archive:
        for name in ("sys_info", "pickle", "tensors", "storages"):
            archive.addfile(tarfile.TarInfo(name), io.BytesIO())


@pytest.mark.parametrize(
    "write", [write_tar, lambda file: torch.save(network(1), file, _use_new_zipfile_serialization=False)]
)
def test_an_old_file_that_is_not_safe_to_read_is_not_called_damaged(write, file):
    write(file)
    with pytest.raises(UserError, match=r"before torch 1\.6.*convert it.*weights_only=False") as caught:
        load_weight_file(network(0), file)
    assert "damaged" not in str(caught.value)


@pytest.mark.filterwarnings("ignore:.*torch.jit")
@pytest.mark.parametrize(
    ("write", "message"),
    [
        (lambda file: torch.jit.save(torch.jit.script(nn.Linear(2, 2)), file), "TorchScript"),
        (lambda file: torch.save(MODEL, file, pickle_protocol=4), "cannot be read safely"),
        (lambda file: file.write_bytes(pickle.dumps({"a": 1})), r"`torch\.save` did not write it"),
        (lambda file: file.write_text("<html>"), r"`torch\.save` did not write it"),
        (lambda file: file.touch(), r"`torch\.save` did not write it"),
    ],
)
def test_other_formats_are_named(write, message, file):
    write(file)
    with pytest.raises(UserError, match=message):
        load_weight_file(network(0), file)


@pytest.mark.parametrize("zipped", [True, False])
@pytest.mark.parametrize("kept", [100, -10])
def test_a_file_that_is_cut_short(zipped, kept, file):
    torch.save(MODEL, file, _use_new_zipfile_serialization=zipped)
    file.write_bytes(file.read_bytes()[:kept])
    with pytest.raises(UserError, match="cut short"):
        load_weight_file(network(0), file)
