"""The same code on a GPU. Skipped without one."""

import numpy as np
import pytest
import torch

import ouda_core
from ouda_core import Adapter, NeighbourIndex
from ouda_core.registry.catalogue import Registry

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")

CONFIG = {"source": "demo/fonts", "target": "demo/handwritten", "backbone": {"size": 16, "iterations": 200}}
IMAGES = np.random.default_rng(0).integers(256, size=(2, 12, 16, 16), dtype=np.uint8)


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
@pytest.mark.parametrize("method", Registry().names("method"))
def test_every_method_runs(method, precision, tmp_path):
    overrides = (f"method={method}", "method.iterations=1", f"precision={precision}", "monitor=[swd]")
    result = ouda_core.run(CONFIG, *overrides, out=tmp_path)
    assert result["device"] == "cuda"
    assert result["accuracy"]["online"] > 20


@pytest.mark.parametrize("compile", [False, True])
def test_a_model_moves_between_devices_and_spares_the_callers_generator(compile, tmp_path):
    before = torch.cuda.get_rng_state()
    adapter = Adapter.fit(CONFIG, "method=track", f"compile={compile}")
    adapter.step(IMAGES[0])
    adapter.save(tmp_path / "model")
    on_cpu = Adapter.load(tmp_path / "model", device="cpu")
    torch.testing.assert_close(adapter.step(IMAGES[1]), on_cpu.step(IMAGES[1]), atol=0.02, rtol=0)
    assert torch.equal(torch.cuda.get_rng_state(), before)


@pytest.mark.parametrize("exact_up_to", [10_000, 100])
def test_lookups_agree_with_a_matrix_product(exact_up_to):
    vectors = torch.randn(2000, 16, generator=torch.Generator().manual_seed(0)).cuda()
    index = NeighbourIndex(16, exact_up_to=exact_up_to, probes=64, device="cuda")
    index.add(vectors, torch.arange(2000))
    index.remove(torch.arange(1000, 2000))
    assert torch.equal(index.search(vectors[:8], 3)[1], (vectors[:8] @ vectors[:1000].T).topk(3).indices)
