"""MCC with source feature distillation, written plainly: the whole network on 108 images an iteration."""

from collections import OrderedDict
from collections.abc import Mapping
from copy import deepcopy

import timm
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, mse_loss

PARTS = ("body", "last_stage", "bottleneck")


def network(weights: Mapping[str, Tensor], model: str = "resnet50") -> nn.Sequential:
    """A ResNet, a bottleneck and a head, with the weights that `Adapter.export` gave."""
    resnet = timm.create_model(model, num_classes=0)
    layers = list(resnet.named_children())
    cut = [name for name, _ in layers].index("layer4")
    whole = nn.Sequential(
        OrderedDict(
            body=nn.Sequential(OrderedDict(layers[:cut])),
            last_stage=nn.Sequential(OrderedDict(layers[cut:])),
            bottleneck=nn.Sequential(nn.Linear(resnet.num_features, 256), nn.BatchNorm1d(256), nn.ReLU()),
            head=nn.Linear(256, len(weights["head.bias"])),
        )
    )
    whole.load_state_dict(weights)
    return whole.eval()


class PlainLoop:
    def __init__(
        self, student: nn.Sequential, first_part: str, images: Tensor, labels: Tensor, random_state: Tensor
    ) -> None:
        self.student, self._teacher = student.requires_grad_(False), deepcopy(student[:-1])
        self._images, self._labels = images, labels
        self._random = torch.Generator().set_state(random_state)
        start = PARTS.index(first_part)
        student[start:].requires_grad_(True).train()
        groups = [
            {"params": student[start:2].parameters(), "lr": 0.001},
            {"params": student[2:].parameters(), "lr": 0.01},
        ]
        self._optimizer = torch.optim.SGD(groups, momentum=0.9, nesterov=True, weight_decay=1e-3)

    def iterate(self, target: Tensor) -> dict[str, float]:
        probabilities = (self.student(target) / 2.5).softmax(1)
        weights = 1 + (probabilities * probabilities.log()).sum(1).exp().detach()
        confusion = (probabilities * (weights / weights.mean())[:, None]).T @ probabilities

        rows = torch.randint(len(self._images), (36,), generator=self._random)
        features = self.student[:-1](self._images[rows])
        with torch.no_grad():
            taught = self._teacher(self._images[rows])
        losses = {
            "reference": cross_entropy(self.student[-1](features), self._labels[rows]),
            "mcc": 1 - (confusion.diagonal() / confusion.sum(1)).mean(),
            "sfd": mse_loss(features, taught),
        }
        self._optimizer.zero_grad()
        torch.stack(list(losses.values())).sum().backward()
        self._optimizer.step()
        return {name: loss.item() for name, loss in losses.items()}

    @torch.no_grad()
    def answer(self, target: Tensor) -> Tensor:
        return self.student(target).softmax(1)
