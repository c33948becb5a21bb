"""The trained networks that are wrapped, each with its labelled source."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import timm
import torch
from safetensors.torch import load_file
from sklearn.linear_model import LogisticRegression
from torch import Tensor, nn

from ouda_core import Preprocessing, read_image
from ouda_plugins.datasets.folder import Folder

# Both networks were trained with ImageNet's.
MEAN, DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


@dataclass(frozen=True)
class Trained:
    module: nn.Module
    images: np.ndarray
    labels: np.ndarray

    @property
    def preprocessing(self) -> Preprocessing:
        return Preprocessing(size=self.images.shape[1:3], mean=MEAN, deviation=DEVIATION)


class Unit(nn.Module):
    """Two convolutions and a shortcut that has no weights: option A of He, Zhang, Ren and Sun."""

    def __init__(self, before: int, after: int) -> None:
        super().__init__()
        self.step = after // before
        self.conv1, self.bn1 = nn.Conv2d(before, after, 3, self.step, 1, bias=False), nn.BatchNorm2d(after)
        self.conv2, self.bn2 = nn.Conv2d(after, after, 3, padding=1, bias=False), nn.BatchNorm2d(after)

    def forward(self, maps: Tensor) -> Tensor:
        change = self.bn2(self.conv2(self.bn1(self.conv1(maps)).relu()))
        if self.step > 1:
            zeros = maps.shape[1] // 2
            maps = nn.functional.pad(maps[..., ::2, ::2], (0, 0, 0, 0, zeros, zeros))
        return (maps + change).relu()


def untrained_resnet(depth: int = 20) -> nn.Module:
    module = nn.Sequential()
    module.conv1, module.bn1, module.relu = (
        nn.Conv2d(3, 16, 3, padding=1, bias=False),
        nn.BatchNorm2d(16),
        nn.ReLU(),
    )
    for number, (before, after) in enumerate([(16, 16), (16, 32), (32, 64)], 1):
        units = [Unit(before, after), *(Unit(after, after) for _ in range(depth // 6 - 1))]
        module.add_module(f"layer{number}", nn.Sequential(*units))
    module.pool, module.flatten, module.linear = nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(64, 10)
    return module


@cache
def cifar_resnet(data: Path, depth: int) -> Trained:
    module = untrained_resnet(depth)
    module.load_state_dict(load_file(data / "cifar10" / f"resnet{depth}.safetensors"))
    source = np.load(data / "cifar10" / "train.npz")
    return Trained(module.eval(), source["x"], source["y"])


@cache
def pacs_style(data: Path, style: str) -> tuple[np.ndarray, np.ndarray]:
    samples = Folder(path=data / "pacs" / style).read()
    return np.stack([read_image(file) for file in samples.inputs]), samples.labels


@cache
def pacs_resnet(data: Path) -> Trained:
    """ImageNet's ResNet-18, with a logistic head that is fitted on the photos."""
    images, labels = pacs_style(data, "photo")
    module = timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=0).eval()
    prepared = ((torch.from_numpy(images) / 255 - torch.tensor(MEAN)) / torch.tensor(DEVIATION)).permute(
        0, 3, 1, 2
    )
    with torch.no_grad():
        features = torch.cat([module(piece) for piece in prepared.split(8)])
    logistic = LogisticRegression(max_iter=1000).fit(features, labels)
    module.fc = nn.Linear(features.shape[1], len(logistic.classes_))
    module.fc.load_state_dict(
        {"weight": torch.tensor(logistic.coef_), "bias": torch.tensor(logistic.intercept_)}
    )
    return Trained(module, images, labels)
