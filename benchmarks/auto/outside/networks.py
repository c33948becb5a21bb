"""The trained networks that are wrapped, each with its labelled source."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import timm
import torch
from PIL import Image
from safetensors.torch import load_file
from sklearn.linear_model import LogisticRegression
from torch import Tensor, nn

from ouda_core import Preprocessing, read_image
from ouda_plugins.datasets.folder import Folder

# ImageNet's, with which most of the networks were trained.
MEAN, DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
VIT = "vit_tiny_patch16_224.augreg_in21k_ft_in1k"


@dataclass(frozen=True)
class Trained:
    module: nn.Module
    images: np.ndarray
    labels: np.ndarray
    mean: tuple[float, ...] = MEAN
    deviation: tuple[float, ...] = DEVIATION

    @property
    def preprocessing(self) -> Preprocessing:
        return Preprocessing(size=self.images.shape[1:3], mean=self.mean, deviation=self.deviation)

    def prepared(self, images: np.ndarray) -> Tensor:
        scaled = (torch.from_numpy(images) / 255 - torch.tensor(self.mean)) / torch.tensor(self.deviation)
        return scaled.permute(0, 3, 1, 2)

    @torch.no_grad()
    def outputs(self, images: np.ndarray) -> Tensor:
        pieces = np.array_split(images, -(-images[..., 0].size // (4 * 224**2)))
        return torch.cat([self.module(self.prepared(each)) for each in pieces])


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


class OverChannels(nn.LayerNorm):
    def forward(self, maps: Tensor) -> Tensor:
        return super().forward(maps.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)


class Gated(nn.Module):
    """The block of the layer-norm network of Thales' `scio`, under the names of its weights."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.quarter = quarter = width // 4
        self.near = nn.Conv2d(quarter, quarter, 3, padding=1, groups=quarter)
        self.middle = nn.Conv2d(quarter, quarter, 7, padding=3, groups=quarter)
        self.far = nn.Conv2d(quarter, quarter, 7, padding=9, dilation=3, groups=quarter)
        self.norm = OverChannels(width)
        self.up, self.down = nn.Conv2d(width, 2 * width, 1), nn.Conv2d(width, width, 1)
        self.keep = nn.Parameter(torch.ones(1, width, 1, 1))

    def forward(self, maps: Tensor) -> Tensor:
        parts = list(maps.split(self.quarter, 1))
        parts[3] = nn.functional.avg_pool2d(parts[3], 3, stride=1, padding=1)
        filters = (nn.Identity(), self.near, self.middle, self.far)
        gathered = torch.cat([each(part) for each, part in zip(filters, parts, strict=True)], 1)
        gates, values = self.up(self.norm(gathered)).chunk(2, 1)
        return torch.addcmul(self.down(values * gates * torch.tanh(gates.exp())), self.keep, maps)


@cache
def cifar_layer_norm(data: Path) -> Trained:
    module = nn.Sequential()
    for entry in (nn.Conv2d(3, 48, 3, padding=1), nn.Conv2d(48, 80, 4, stride=2, padding=1, groups=16)):
        width = entry.out_channels
        module.extend([entry, OverChannels(width), Gated(width), Gated(width), Gated(width)])
    module.extend([nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(80, 10)])
    module.load_state_dict(load_file(data / "cifar10" / "layer_norm.safetensors"))
    source = np.load(data / "cifar10" / "train.npz")
    return Trained(module.eval(), source["x"], source["y"], (0,), (1,))


@cache
def imagenet_samples(data: Path) -> tuple[np.ndarray, np.ndarray]:
    """One picture of each class. The even ones are the source, and the odd ones the stream."""
    files = sorted((data / "imagenet-samples").glob("*.jpg"))
    images = np.stack([Image.open(each).convert("RGB") for each in files])
    return images, np.array([int(each.name.partition("_")[0]) for each in files])


@cache
def vit_tiny(data: Path) -> Trained:
    images, labels = imagenet_samples(data)
    return Trained(timm.create_model(VIT, pretrained=True).eval(), images[::2], labels[::2], (0.5,), (0.5,))


@cache
def pacs_style(data: Path, style: str) -> tuple[np.ndarray, np.ndarray]:
    samples = Folder(path=data / "pacs" / style).read()
    return np.stack([read_image(file) for file in samples.inputs]), samples.labels


def _with_a_head(body: nn.Module, data: Path) -> Trained:
    """A logistic one, which is fitted on the photos of PACS."""
    images, labels = pacs_style(data, "photo")
    features = Trained(body.eval(), images, labels).outputs(images)
    logistic = LogisticRegression(max_iter=1000).fit(features, labels)
    head = nn.Linear(features.shape[1], len(logistic.classes_))
    head.load_state_dict({"weight": torch.tensor(logistic.coef_), "bias": torch.tensor(logistic.intercept_)})
    return Trained(nn.Sequential(body, head), images, labels)


@cache
def pacs_resnet(data: Path) -> Trained:
    return _with_a_head(timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=0), data)


@cache
def pacs_convnext(data: Path) -> Trained:
    return _with_a_head(timm.create_model("convnext_atto.d2_in1k", pretrained=True, num_classes=0), data)


class ClassToken(nn.Module):
    def __init__(self, transformer: nn.Module) -> None:
        super().__init__()
        self.transformer = transformer

    def forward(self, pictures: Tensor) -> Tensor:
        return self.transformer(pictures).pooler_output


@cache
def pacs_dino(data: Path) -> Trained:
    from transformers import AutoModel  # Slow to import, and only this network needs it.

    return _with_a_head(ClassToken(AutoModel.from_pretrained("facebook/dinov2-small")), data)
