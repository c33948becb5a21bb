"""A failed step is undone, however a component wrote to its state."""

from contextlib import suppress

import pytest
import torch

from ouda_core import Memory
from ouda_core.serving.session import Session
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
    with suppress(ZeroDivisionError), Session(rig.engine).step(rig.engine.receive(images(size, 2)[0])):
        pass
    assert rig.live.large.unique().tolist() == [2]
