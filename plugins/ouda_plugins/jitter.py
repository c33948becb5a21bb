"""The augmentation of CoTTA, RoTTA and ROID, with their strengths. It works on any network's pictures."""

from collections.abc import Callable
from functools import partial

import torch
from pydantic import BaseModel
from torch import Tensor

from ouda_core import Model, Preprocessing


class JitterOptions(BaseModel, use_attribute_docstrings=True):
    mirror: bool = True
    """Whether the augmentation may flip a picture left to right. Turn it off for characters."""
    degrade: bool = True
    """Whether it also adds a slight blur and noise."""


def jitter(model: Model, options: JitterOptions) -> Callable[[Tensor], Tensor]:
    """One random change for a whole batch: of colour, where the pictures' scale is known, and of pose."""
    return partial(_jittered, model.preprocessing, options)


def _jittered(preprocessing: Preprocessing | None, options: JitterOptions, pictures: Tensor) -> Tensor:
    from torchvision.transforms import InterpolationMode, v2

    height, width = pictures.shape[2:]
    steps = [
        v2.Pad([width // 2, height // 2], padding_mode="edge"),
        v2.RandomAffine(15, (1 / 16, 1 / 16), (0.9, 1.1), interpolation=InterpolationMode.BILINEAR),
        v2.CenterCrop([height, width]),
        *[v2.RandomHorizontalFlip()] * options.mirror,
        *[v2.GaussianBlur(3, (0.001, 0.5))] * (options.degrade and min(height, width) > 1),
    ]
    if preprocessing is None:
        return v2.Compose(steps)(pictures)
    mean, deviation = (
        pictures.new_tensor(each)[:, None, None] for each in (preprocessing.mean, preprocessing.deviation)
    )
    steps = [v2.ColorJitter(0.4, 0.3, 0.5, 0.06), *steps, *[v2.GaussianNoise(0, 0.005)] * options.degrade]
    plain = (pictures * deviation + mean).clamp(0, 1).contiguous()
    gamma = float(torch.empty(()).uniform_(0.7, 1.3))
    return (v2.Compose(steps)(plain**gamma) - mean) / deviation
