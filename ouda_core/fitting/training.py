"""Training the source model, once for all methods that share it."""

import inspect
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import safetensors.torch
import torch
from filelock import FileLock
from torch.nn.functional import cross_entropy, hardshrink

from ouda_core.config.blueprint import Blueprint
from ouda_core.config.settings import OptimizerSettings, Runtime
from ouda_core.engine.descent import make_optimizer
from ouda_core.interfaces.backbone import Backbone
from ouda_core.interfaces.dataset import Samples
from ouda_core.interfaces.model import Model
from ouda_core.networks.network import Network
from ouda_core.support.errors import UserError
from ouda_core.support.files import write_tensors
from ouda_core.support.isolation import RandomState, choose_device
from ouda_core.support.progress import tracked
from ouda_core.support.rows import Rows
from ouda_core.trunk.cache import cache_folder, cache_key
from ouda_core.trunk.cut import Cut, split
from ouda_core.trunk.trunk import Trunk, try_images

# A smaller gradient, of a class that is ruled out, soon is a subnormal number, on which Intel's CPUs crawl.
_NEGLIGIBLE = 1e-20


def training_cut(options: Backbone.Options) -> Cut:
    frozen = options.train in ("none", "head")
    return Cut("none" if frozen else options.train, head=options.train != "none", statistics=not frozen)


def train_on_source(
    network: Network,
    blueprint: Blueprint,
    source: Samples,
    key: str,
    runtime: Runtime,
    folder: Path,
    later: Sequence[Samples],
) -> int:
    """Train the network in place, or load the cached result. Return how many samples were embedded.

    `key` is the source's fingerprint, and `folder` takes the trunk's outputs.
    """
    options = blueprint.backbone.component.options
    if options.train == "none":
        return 0
    device = choose_device(runtime.device)
    with RandomState(blueprint.seed + 2**33, device).active():
        layers, model = split(
            network, training_cut(options), blueprint.inputs, device, autocast=runtime.precision == "bfloat16"
        )
        trunk = Trunk(network, layers, device, runtime)

        def train() -> None:
            for samples in later:
                try_images(network, samples.inputs, "target")
            outputs = trunk.over(source.inputs, "source", folder)
            labels = torch.tensor(source.labels, device=device).long()
            _train(model, network, outputs, labels, options)

        if not runtime.cache:
            train()
            return trunk.embedded
        file = _cache_file(network, blueprint, key, [device.type, *runtime.departures()])
        with FileLock(file.with_suffix(".lock")):
            if not file.exists():
                train()
                write_tensors(file, model.state_dict())
            model.load_state_dict(safetensors.torch.load_file(file))
    return trunk.embedded


def _cache_file(network: Network, blueprint: Blueprint, source_key: str, arithmetic: list[str]) -> Path:
    whole = network.as_module()
    description = [
        source_key,
        blueprint.backbone.as_config(),
        # An edited backbone may augment differently while its weights and layers look the same.
        Path(inspect.getfile(type(blueprint.backbone.component).build)).read_text(encoding="utf-8"),
        blueprint.seed,
        repr(whole),
        repr(network.preprocessing),
        *arithmetic,
    ]
    folder = cache_folder() / "models"
    folder.mkdir(parents=True, exist_ok=True)
    return folder / f"{cache_key(description, whole.state_dict())}.safetensors"


def _train(
    model: Model, network: Network, outputs: Rows, labels: torch.Tensor, options: Backbone.Options
) -> None:
    settings = OptimizerSettings(
        name=options.optimizer,
        learning_rate=options.learning_rate,
        body_factor=options.body_factor,
        weight_decay=options.weight_decay,
    )
    optimizer = make_optimizer(model, [], settings)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, options.iterations)
    augment = network.augment if options.augment and options.train == "all" else None
    model.train(options.train != "head")
    order = torch.empty(0, dtype=torch.long)
    for _ in tracked(range(options.iterations), "Training on the source"):
        while len(order) < options.batch_size:
            order = torch.cat([order, torch.randperm(len(outputs))])
        rows, order = order[: options.batch_size], order[options.batch_size :]
        batch = outputs.take(rows.numpy())
        with torch.enable_grad():
            logits = model.embed(augment(batch) if augment else batch).logits
            if logits.requires_grad:
                logits.register_hook(partial(hardshrink, lambd=_NEGLIGIBLE))
            loss = cross_entropy(logits, labels[rows], label_smoothing=options.label_smoothing)
            optimizer.zero_grad()
            loss.backward()
        optimizer.step()
        schedule.step()
    optimizer.zero_grad()
    model.eval()
    if not all(weight.isfinite().all() for weight in model.state_dict().values()):
        raise UserError("training on the source diverged: lower `backbone.learning_rate`")
