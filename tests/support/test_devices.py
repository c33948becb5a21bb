"""The choice of a device, on a machine that is said to have Apple's `mps`."""

import pytest
import torch

from ouda_core import UserError
from ouda_core.config.settings import Runtime
from ouda_core.support import isolation
from ouda_core.support.isolation import RandomState, choose_device
from ouda_core.testing.second_device import DEVICE, SecondDevice


@pytest.fixture
def mac(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    monkeypatch.setattr(isolation, "_MPS", DEVICE)
    monkeypatch.setattr(isolation, "runs_the_defaults", isolation.runs_the_defaults.__wrapped__)
    with SecondDevice(float64=False):
        yield


@pytest.mark.usefixtures("mac")
def test_auto_takes_mps_in_any_mode_and_draws_no_random_number():
    before = torch.get_rng_state()
    with torch.inference_mode():
        assert choose_device("auto") == DEVICE
    assert torch.equal(torch.get_rng_state(), before)


@pytest.mark.usefixtures("mac")
def test_an_mps_that_lacks_an_operation_is_taken_only_by_name(monkeypatch):
    def missing(*arguments, **keywords):
        raise NotImplementedError("not currently implemented for the MPS device")

    monkeypatch.setattr(torch.linalg, "solve_triangular", missing)
    assert choose_device("auto") == torch.device("cpu")
    assert choose_device(Runtime(device="mps").device) == DEVICE


def test_mps_is_refused_where_there_is_none(monkeypatch):
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
    with pytest.raises(UserError, match="there is no `mps`"):
        choose_device("mps")


def test_the_generator_of_mps_follows_the_seed_and_is_given_back(monkeypatch):
    generator = torch.Generator()
    monkeypatch.setattr(torch.mps, "_get_default_mps_generator", lambda: generator)
    monkeypatch.setattr(torch.mps, "manual_seed", generator.manual_seed)
    before, draws = generator.get_state(), []
    for seed in (1, 1, 2):
        with RandomState(seed, torch.device("mps", 0)).active():
            draws.append(float(torch.rand((), generator=generator)))
    assert draws[0] == draws[1] != draws[2]
    assert torch.equal(generator.get_state(), before)
