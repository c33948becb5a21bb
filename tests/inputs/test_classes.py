"""Which labels are classes, and which class each of a head's answers is."""

from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn
from torch.utils.data import ConcatDataset, DataLoader, Subset
from torchvision import datasets, transforms

from ouda_core import Adapter, UserError
from ouda_core.config.plan import open_with_data, plan_source

COLOURS = np.random.default_rng(0).integers(0, 256, (12, 3))
NUMBERS = [str(number) for number in range(12)]
FACTORY = """
from torch import nn

def make():
    return nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(3, 12))
"""


def nearest_colour(order):
    network = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(3, 12))
    centres = torch.tensor(COLOURS[list(order)] / 255).float()
    network[2].load_state_dict({"weight": 200 * centres, "bias": -100 * centres.square().sum(1)})
    return network


def write_folders(names):
    for name, colour in zip(names, COLOURS.tolist(), strict=True):
        Path("all", name).mkdir(parents=True)
        for each in range(10):
            Image.new("RGB", (2, 2), tuple(colour)).save(f"all/{name}/{each}.png")


@pytest.mark.parametrize(
    "inside",
    [
        lambda data: data,
        lambda data: DataLoader(Subset(data, range(0, 120, 4)), 8),
        lambda data: ConcatDataset([Subset(data, range(0, 120, 4))] * 2),
    ],
)
def test_a_wrapped_network_takes_the_names_of_an_image_folder(cli, inside):
    write_folders(NUMBERS)
    data = datasets.ImageFolder("all", transforms.ToTensor())
    adapter = Adapter.wrap(nearest_colour(map(int, data.classes)), source=inside(data), method="source-only")
    answers = adapter.predict(torch.tensor(COLOURS / 255).float()[:, :, None, None]).argmax(1)
    assert [adapter.classes[each] for each in answers] == NUMBERS


@pytest.mark.parametrize("names", [NUMBERS, [f"k{name}" for name in NUMBERS], [*"aBcDeFgHiJkL"]])
def test_a_nameless_head_shows_its_order_on_the_source(cli, monkeypatch, names):
    write_folders(names)
    Path("nearest_colour.py").write_text(FACTORY)
    monkeypatch.syspath_prepend(Path.cwd())
    backbone = {"name": "module", "factory": "nearest_colour:make", "weights": "w.pt"}

    def classes_of(order):
        torch.save(nearest_colour(map(names.index, order)).state_dict(), "w.pt")
        config = {"source": "all", "backbone": backbone | {"preprocessing": {"size": [2, 2]}}}
        return list(plan_source(open_with_data(config, ())).blueprint.classes)

    assert classes_of(names) == names
    assert classes_of(sorted(names)) == sorted(names)
    with pytest.raises(UserError, match=f"classes are `{names[-1]}`, `{names[-2]}`.*backbone.classes"):
        classes_of(names[::-1])


@pytest.mark.parametrize(
    ("labels", "refused"),
    [
        (np.linspace(0, 1, 100), True),
        (np.arange(100) % 25 / 10, True),
        (np.arange(100) * 1300, True),
        (np.arange(100) % 4 / 2, False),
        (np.arange(100) // 2, False),
        (np.arange(100) % 25 * 100, False),
    ],
)
def test_measurements_do_not_become_classes(labels, refused):
    document = open_with_data({"source": (np.zeros((100, 2)), labels)}, ())
    if refused:
        with pytest.raises(UserError, match=r"look like measurements.*regression"):
            plan_source(document)
    else:
        assert len(plan_source(document).blueprint.classes) == len(set(labels))
