"""A failed step is undone, however a component wrote to its state."""

import pytest
import torch

from ouda_core import Memory
from ouda_core.testing.rig import Rig, images


class WritesUnseen(Memory):
    def setup(self, model):
        self.large = torch.zeros(300, 300)

    def observe(self, model, target, answer):
        self.large.data += torch.nan if len(target) == 3 else 1
        if len(target) == 2:
            raise ZeroDivisionError


@pytest.mark.parametrize("size", [2, 3])
def test_writes_through_data_are_undone_to_the_last_good_step(size):
    rig = Rig(WritesUnseen()).fit()
    for seed in range(2):
        rig.step(images(10, seed)[0])
    with pytest.raises(ArithmeticError):
        rig.step(images(size, 2)[0])
    assert rig.live.large.unique().tolist() == [2]
