"""Any image model of timm, with its pretrained weights."""

from contextlib import nullcontext
from difflib import get_close_matches

import timm
import torch
from torch import nn

from ouda_core import Backbone, InputSpec, Network, Preprocessing, UserError
from ouda_plugins.backbones.pretrained import PretrainedOptions, assemble, cut_resnet, require_images
from ouda_plugins.backbones.weights import downloading, load_weight_file


class Timm(Backbone):
    """A timm model without its classifier, then a bottleneck and a head. ResNets have a last stage."""

    class Options(PretrainedOptions):
        model: str = "resnet50.a1_in1k"
        """A name from `timm.list_pretrained()` or `timm.list_models()`."""

    options: Options
    augments = True

    def build(self, inputs: InputSpec, classes: int, *, load_weights: bool) -> Network:
        require_images("timm", inputs)
        options = self.options
        model = self._create(download=load_weights and options.downloads)
        config = model.pretrained_cfg
        if load_weights and options.weights:
            classifier = config.get("classifier") or ()
            heads = [classifier] if isinstance(classifier, str) else classifier
            # timm names only the linear layer, but drops the norm beside it too, as in LeViT and RepViT.
            dropped = tuple(f"{head.partition('.')[0]}." for head in heads)
            load_weight_file(model, options.weights, key=options.weights_key, ignore=dropped)
        size = options.size or config["input_size"][1]
        preprocessing = Preprocessing(
            size=(size, size),
            resize=None if config.get("crop_mode") == "squash" else int(size / config["crop_pct"]),
            interpolation="bilinear" if config["interpolation"] == "bilinear" else "bicubic",
            mean=config["mean"],
            deviation=config["std"],
        )
        is_resnet = type(model) is timm.models.ResNet
        body, last_stage = cut_resnet(model) if is_resnet else (model, nn.Identity())
        return assemble(body, last_stage, preprocessing, classes, options)

    def _create(self, *, download: bool) -> timm.models.ResNet:
        name = self.options.model
        known = [*timm.list_models(), *timm.list_models(include_tags=True)]
        if not timm.is_model(name) or ("." in name and name not in known):
            nearest = get_close_matches(name, known, n=1)
            hint = f": did you mean `{nearest[0]}`?" if nearest else ""
            raise UserError(f"backbone.model: timm has no model `{name}`{hint}")
        # A transformer's position embedding is made for one size.
        is_fixed = getattr(timm.get_pretrained_cfg(name), "fixed_input_size", False)
        sized = {"img_size": self.options.size} if is_fixed and self.options.size else {}
        # The bottleneck and head must start the same, whether or not weights are downloaded.
        with downloading(name) if download else nullcontext(), torch.random.fork_rng([]):
            try:
                return timm.create_model(name, pretrained=download, num_classes=0, **sized)
            except (TypeError, AssertionError, RuntimeError) as error:
                if not sized or (download and isinstance(error, RuntimeError)):
                    raise
                raise UserError(f"backbone.size: `{name}` cannot take this size: leave `size` out") from error
