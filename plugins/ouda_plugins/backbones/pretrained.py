"""What the `timm` and `torchvision` backbones share."""

from collections import OrderedDict
from pathlib import Path

import torch
from pydantic import Field
from torch import nn

from ouda_core import InputSpec, Network, Preprocessing, UserError
from ouda_plugins.backbones.augmentation import crop_and_mirror, warp_glyphs
from ouda_plugins.backbones.bottleneck import BottleneckOptions, bottleneck_and_head

SMALL_IMAGE = 64


class PretrainedOptions(BottleneckOptions):
    pretrained: bool = True
    """Download the model's published weights. False starts from random ones."""
    weights: Path | None = None
    """A state dict or a checkpoint (safetensors or `torch.save`) to use in place of the published weights."""
    weights_key: str = ""
    """Where in that file the weights lie, if several sets fit: its keys and prefix, joined by dots."""
    size: int | None = Field(default=None, ge=32, le=2048)
    """Height and width of the input; by default the model's own. Photos are cropped to it."""

    @property
    def downloads(self) -> bool:
        return self.pretrained and self.weights is None


def require_images(name: str, inputs: InputSpec) -> None:
    if inputs.kind != "images":
        raise UserError(f"backbone: `{name}` takes images, but the source holds vectors: use `features`")


def cut_resnet(model: nn.Module) -> tuple[nn.Module, nn.Module]:
    """The layers before `layer4`, and the rest up to the pooled features."""
    layers = list(model.named_children())
    start = [name for name, _ in layers].index("layer4")
    rest = [*layers[start:], ("flatten", nn.Flatten())]
    return nn.Sequential(OrderedDict(layers[:start])), nn.Sequential(OrderedDict(rest))


def assemble(
    body: nn.Module,
    last_stage: nn.Module,
    preprocessing: Preprocessing,
    classes: int,
    options: PretrainedOptions,
) -> Network:
    layers = nn.Sequential(body, last_stage).eval()
    layers.to(memory_format=torch.channels_last)
    try:
        width = layers(torch.zeros(1, 3, *preprocessing.size)).shape[1]
    except (RuntimeError, AssertionError) as error:
        raise UserError(
            f"backbone: the model does not take images of {preprocessing.size}: {error}"
        ) from error
    bottleneck, head = bottleneck_and_head(width, classes, options)
    is_photo = preprocessing.size[0] > SMALL_IMAGE
    return Network(
        body=body,
        last_stage=last_stage,
        bottleneck=bottleneck,
        head=head,
        preprocessing=preprocessing if is_photo else preprocessing.model_copy(update={"resize": None}),
        augment=crop_and_mirror if is_photo else warp_glyphs,
    )
