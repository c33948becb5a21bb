"""A tensor is prepared as the same array would be, without becoming one."""

import pytest
import torch

from ouda_core import Adapter


@pytest.mark.parametrize("whole", [True, False])
@pytest.mark.parametrize(
    ("shape", "dtype"),
    [((5, 6), torch.float64), ((5, 3, 12, 12), torch.uint8), ((5, 1, 12, 12), torch.float32)],
)
def test_a_tensor_does_not_pass_through_numpy(shape, dtype, whole, model, image_model, monkeypatch):
    adapter = Adapter.load(model if len(shape) == 2 else image_model)
    batch = torch.rand(shape, generator=torch.Generator().manual_seed(0))
    batch = (batch if dtype.is_floating_point else 255 * batch).to(dtype)
    expected = adapter.predict(batch.numpy())
    monkeypatch.setattr(torch.Tensor, "numpy", lambda *_: pytest.fail("turned into an array"))
    assert torch.equal(adapter.predict(batch if whole else list(batch)), expected)
