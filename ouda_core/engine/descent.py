"""The optimiser, with its state as named tensors."""

import math
from collections.abc import Iterable, Mapping

import torch
from torch import Tensor, nn

from ouda_core.config.settings import OptimizerSettings
from ouda_core.interfaces.model import Model

_BODY = ("encoder.body.", "encoder.last_stage.")
_TAKEN = "taken:number"


def make_optimizer(
    model: Model, extra: Iterable[nn.Parameter], settings: OptimizerSettings
) -> torch.optim.Optimizer:
    named = model.adapting().items()
    body = [weight for name, weight in named if name.startswith(_BODY)]
    rest = [*(weight for name, weight in named if not name.startswith(_BODY)), *extra]
    rate, momentum, decay = settings.learning_rate, settings.momentum, settings.weight_decay
    groups = [{"params": body, "lr": rate * settings.body_factor}, {"params": rest, "lr": rate}]
    if settings.name != "sgd":
        adam = torch.optim.AdamW if settings.name == "adamw" else torch.optim.Adam
        return adam(groups, betas=(momentum, 0.999), weight_decay=decay, fused=True)
    optimizer = torch.optim.SGD(
        groups, momentum=momentum, nesterov=momentum > 0, weight_decay=decay, fused=True
    )
    # The fused kernel wants all buffers or none, and a weight may get its first gradient late.
    for weight in (*body, *rest) if momentum else ():
        optimizer.state[weight]["momentum_buffer"] = torch.zeros_like(weight)
    return optimizer


def scheduled(settings: OptimizerSettings, taken: int) -> float:
    """The share of the rate for the iteration that follows `taken` earlier ones."""
    progress = taken / settings.horizon
    decay = {
        "constant": 1.0,
        "dann": (1 + 10 * progress) ** -0.75,
        "cosine": (1 + math.cos(math.pi * min(progress, 1))) / 2,
        "linear": max(1 - progress, 0),
    }[settings.schedule]
    return decay * min(1, (taken + 1) / max(settings.warm_up, 1))


class Descent:
    """Makes its optimiser at the first step, so that a fitted or gradient-free model stores none."""

    def __init__(self, model: Model, extra: Iterable[nn.Parameter], settings: OptimizerSettings) -> None:
        self._model = model
        self._extra = list(extra)
        self._settings = settings
        self._weights = [*model.adapting().values(), *self._extra]
        self._optimizer: torch.optim.Optimizer | None = None
        self._taken = 0

    def take_gradients(self, loss: Tensor | None) -> bool:
        """Replace the gradients by those of the loss, and say whether it has any."""
        for weight in self._weights:
            weight.grad = None
        if loss is None or not loss.requires_grad:
            return False
        loss.backward()
        return True

    def is_finite(self, loss: Tensor | None = None) -> bool:
        """Whether the gradient of this loss is, or else the one that was taken."""
        if loss is None:
            found = [weight.grad for weight in self._weights]
        elif loss.requires_grad:
            found = [*torch.autograd.grad(loss, self._weights, retain_graph=True, allow_unused=True)]
        else:
            return True
        return all(each is None or each.isfinite().all() for each in found)

    def step(self, samples: int) -> None:
        self._optimizer = self._optimizer or make_optimizer(self._model, self._extra, self._settings)
        rate = self._settings.learning_rate * min(1, samples / self._settings.full_batch)
        rate *= scheduled(self._settings, self._taken)
        self._taken += self._settings.schedule != "constant" or self._taken < self._settings.warm_up
        for group, factor in zip(self._optimizer.param_groups, (self._settings.body_factor, 1), strict=True):
            group["lr"] = rate * factor
        self._optimizer.step()

    def state(self) -> dict[str, Tensor]:
        slots = self._optimizer.state if self._optimizer else {}
        return ({_TAKEN: torch.tensor(self._taken)} if self._taken else {}) | {
            f"{index}.{name}": value
            for index, weight in enumerate(self._weights)
            for name, value in slots.get(weight, {}).items()
        }

    def restore(self, state: Mapping[str, Tensor]) -> None:
        buffers = dict(state)
        self._optimizer, self._taken = None, int(buffers.pop(_TAKEN, 0))
        for key, value in buffers.items():
            self._optimizer = self._optimizer or make_optimizer(self._model, self._extra, self._settings)
            index, name = key.split(".")
            weight = self._weights[int(index)]
            # The fused kernel walks a weight and its buffers in step, so their layouts must agree.
            buffer = torch.empty_like(weight).copy_(value) if value.shape == weight.shape else value.clone()
            self._optimizer.state[weight][name] = buffer
