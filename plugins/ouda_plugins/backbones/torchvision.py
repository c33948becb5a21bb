"""torchvision's classification models, VGG16 among them."""

from difflib import get_close_matches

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
from ouda_plugins.backbones.weights import load_weight_file

_IMAGENET_MEAN = (0.485, 0.456, 0.406)
_IMAGENET_DEVIATION = (0.229, 0.224, 0.225)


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
        model = self._create(download=load_weights and options.pretrained and options.weights is None)
        linears = [name for name, layer in model.named_modules() if isinstance(layer, nn.Linear)]
        if not linears:
            raise UserError(f"backbone.model: `{options.model}` has no linear classifier to replace")
        model.set_submodule(linears[-1], nn.Identity())
        if load_weights and options.weights:
            load_weight_file(model, options.weights, ignore=(f"{linears[-1]}.",))
        size = options.size or 224
        preprocessing = Preprocessing(size=(size, size), mean=_IMAGENET_MEAN, deviation=_IMAGENET_DEVIATION)
        return assemble(*_cut(model, size), preprocessing, classes, options)

    def _create(self, *, download: bool) -> nn.Module:
        name, known = self.options.model, models.list_models(models)
        if name not in known:
            nearest = get_close_matches(name, known, n=1)
            hint = f": did you mean `{nearest[0]}`?" if nearest else ""
            raise UserError(f"backbone.model: torchvision has no classifier `{name}`{hint}")
        if name in ("googlenet", "inception_v3"):
            raise UserError(f"backbone.model: `{name}` has auxiliary outputs: use timm's models instead")
        try:
            return models.get_model(name, weights="DEFAULT" if download else None)
        except OSError as error:
            raise UserError(
                f"backbone.model: cannot get `{name}`: {error}\n"
                "With no network, give a file as `backbone.weights`."
            ) from error


def _cut(model: models.VGG, size: int) -> tuple[nn.Module, nn.Module]:
    if isinstance(model, models.ResNet):
        return cut_resnet(model)
    if not isinstance(model, models.VGG):
        return model, nn.Identity()
    pools = [index for index, layer in enumerate(model.features) if isinstance(layer, nn.MaxPool2d)]
    body, last_block = model.features[: pools[-2] + 1], model.features[pools[-2] + 1 :]
    top = [nn.Flatten()] if size <= SMALL_IMAGE else [model.avgpool, nn.Flatten(), model.classifier]
    return body, nn.Sequential(last_block, *top)
