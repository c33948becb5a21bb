"""torchvision's classification models, VGG16 among them."""

import re
from difflib import get_close_matches
from typing import Any

from torch import nn
from torchvision import models

from ouda_core import Backbone, InputSpec, Network, Preprocessing, UserError
from ouda_plugins.backbones.pretrained import (
    SMALL_IMAGE,
    PretrainedOptions,
    assemble,
    cut_resnet,
    require_images,
)
from ouda_plugins.backbones.weights import downloading, load_weight_file


class Torchvision(Backbone):
    """A torchvision model without its last layer, then a bottleneck and a head.

    ResNets and VGGs have a last stage. On images of up to 64 pixels a VGG ends after its convolutions.
    """

    class Options(PretrainedOptions):
        model: str = "resnet50"
        """A name from `torchvision.models.list_models()`."""

    options: Options
    augments = True

    def build(self, inputs: InputSpec, classes: int, *, load_weights: bool) -> Network:
        require_images("torchvision", inputs)
        options = self.options
        published = self._published()
        transforms = published.transforms()
        crop, resize = transforms.crop_size[0], transforms.resize_size[0]
        model = self._create(published, download=load_weights and options.downloads)
        linears = [name for name, layer in model.named_modules() if isinstance(layer, nn.Linear)]
        if not linears:
            raise UserError(f"backbone.model: `{options.model}` has no linear classifier to replace")
        model.set_submodule(linears[-1], nn.Identity())
        if load_weights and options.weights:
            with model.register_load_state_dict_pre_hook(_rename_dense_layers):
                load_weight_file(model, options.weights, key=options.weights_key, ignore=(f"{linears[-1]}.",))
        size = options.size or getattr(model, "image_size", crop)
        preprocessing = Preprocessing(
            size=(size, size),
            resize=size * resize // crop,
            interpolation=transforms.interpolation.value,
            mean=transforms.mean,
            deviation=transforms.std,
        )
        return assemble(*_cut(model, size), preprocessing, classes, options)

    def _is_given(self, published: models.WeightsEnum) -> bool:
        file = self.options.weights
        return file is not None and published.url.endswith(f"/{file.name}")

    def _published(self) -> models.WeightsEnum:
        """The weights whose preprocessing applies: those that the file is named after, else the default."""
        name, known = self.options.model, models.list_models(models)
        if name not in known:
            nearest = get_close_matches(name, known, n=1)
            hint = f": did you mean `{nearest[0]}`?" if nearest else ""
            raise UserError(f"backbone.model: torchvision has no classifier `{name}`{hint}")
        if name in ("googlenet", "inception_v3"):
            raise UserError(f"backbone.model: `{name}` has auxiliary outputs: use timm's models instead")
        every = models.get_model_weights(name)
        return next(filter(self._is_given, every), every.DEFAULT)

    def _create(self, published: models.WeightsEnum, *, download: bool) -> nn.Module:
        name = self.options.model
        if download:
            with downloading(name):
                return models.get_model(name, weights=published)
        # A transformer's position embedding is made for the size at which its weights were trained.
        is_sized = name.startswith("vit_") and (self.options.downloads or self._is_given(published))
        sized = {"image_size": published.meta["min_size"][0]} if is_sized else {}
        return models.get_model(name, weights=None, **sized)


def _rename_dense_layers(model: nn.Module, state: dict[str, Any], *_: Any) -> None:
    """The published DenseNets say `norm.1` for `norm1`, which torchvision mends only as it downloads them."""
    for name in list(state):
        state[re.sub(r"(denselayer\d+\.(?:norm|conv))\.(?=[12]\.)", r"\1", name)] = state.pop(name)


def _cut(model: models.VGG, size: int) -> tuple[nn.Module, nn.Module]:
    if isinstance(model, models.ResNet):
        return cut_resnet(model)
    if not isinstance(model, models.VGG):
        return model, nn.Identity()
    pools = [index for index, layer in enumerate(model.features) if isinstance(layer, nn.MaxPool2d)]
    body, last_block = model.features[: pools[-2] + 1], model.features[pools[-2] + 1 :]
    top = [nn.Flatten()] if size <= SMALL_IMAGE else [model.avgpool, nn.Flatten(), model.classifier]
    return body, nn.Sequential(last_block, *top)
