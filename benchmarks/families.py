"""Wrap the smallest network of each family of timm and torchvision, with random weights.

python benchmarks/families.py [PART OF A NAME ...]
"""

import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial

import timm
import torch
import torchvision
from torch import nn

from ouda_core import Adapter, UserError

CLASSES, SIDE = 5, 64
# Enough to find a family's smallest among its first few, without building hundreds.
CANDIDATES = 4
# A family with nothing smaller would take longer than all the others.
MOST_WEIGHTS = 100e6
Family = tuple[str, Callable[[], nn.Module]]


def size(build: Callable[[], nn.Module]) -> float:
    try:
        with torch.device("meta"):
            return sum(each.numel() for each in build().parameters())
    except (RuntimeError, NotImplementedError):
        return MOST_WEIGHTS


def families() -> Iterator[tuple[str, list[Family]]]:
    for module in timm.list_modules():
        names = sorted(timm.list_models(module=module), key=small_first)[:CANDIDATES]
        yield (
            f"timm {module}",
            [(name, partial(timm.create_model, name, num_classes=CLASSES)) for name in names],
        )
    found = defaultdict(list)
    for name in sorted(torchvision.models.list_models(torchvision.models), key=small_first):
        builder = torchvision.models.get_model_builder(name)
        found[builder.__module__.rpartition(".")[2]].append((name, partial(builder, num_classes=CLASSES)))
    yield from ((f"torchvision {module}", each[:CANDIDATES]) for module, each in found.items())


def small_first(name: str) -> tuple[bool, int]:
    return not any(
        word in name for word in ("atto", "nano", "tiny", "small", "test", "_t", "b0", "_xs")
    ), len(name)


@torch.no_grad()
def on_small_pictures(build: Callable[..., nn.Module]) -> tuple[nn.Module, tuple[int, ...]]:
    """They save most of the time, where the network takes them."""
    module = build().eval()
    usual = getattr(module, "pretrained_cfg", {})
    shape = usual.get("input_size", (3, 224, 224))
    with suppress(RuntimeError, AssertionError, TypeError, ValueError):
        small = build(img_size=SIDE).eval() if usual.get("fixed_input_size") else module
        small(torch.zeros(2, shape[0], SIDE, SIDE))
        return small, (shape[0], SIDE, SIDE)
    return module, shape


def verdict(module: nn.Module, shape: tuple[int, ...]) -> str:
    for layer in module.modules():  # A head of zeros would agree with any answer.
        if isinstance(layer, nn.Linear) and layer.out_features == CLASSES:
            layer.reset_parameters()
    pictures = torch.randn(2, *shape)
    try:
        adapter = Adapter.wrap(module, shape=shape)
    except UserError as error:
        return f"refused: {error}"
    with torch.no_grad():
        if not adapter.predict(pictures).allclose(module(pictures).softmax(1), atol=1e-4):
            return "other answers"
    told = {
        "No linear layer": "no head",
        "nothing to correct": "no batch norm",
        "reaches the": "not corrected",
    }
    return ", ".join(word for part, word in told.items() if part in " ".join(adapter.notices)) or "whole"


def main() -> None:
    counts: Counter[str] = Counter()
    for family, members in families():
        if members and any(part in family for part in sys.argv[1:] or [""]):
            name, build = min(members, key=lambda each: size(each[1]))
            torch.manual_seed(0)
            found = verdict(*on_small_pictures(build)) if size(build) <= MOST_WEIGHTS else "not tried"
            counts[found] += 1
            print(f"{family:36} {name:36} {found}", flush=True)
    print(dict(counts))


if __name__ == "__main__":
    main()
