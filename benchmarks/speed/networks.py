"""The rows on ResNet-50, against plain PyTorch and torch-ttt."""

import sys
from collections.abc import Iterator
from copy import deepcopy

import numpy as np
import torch
from torch import Tensor, nn

from ouda_core import Adapter
from photos import BATCH, Photos
from plain_loop import PlainLoop, network
from timing import Timing, command, in_turn, line

_SINGLES = 300
_ITERATIONS = 20


def _plain_network(photos: Photos) -> nn.Sequential:
    return network(photos.auto.export()).to(photos.device)


@torch.no_grad()
def _forward(model: nn.Module, batch: Tensor) -> Tensor:
    return model(batch).softmax(1).cpu()


def _against_forward(
    photos: Photos, rounds: int, size: int, *, drifted: bool = True
) -> tuple[Timing, Timing]:
    plain, raw = _plain_network(photos), photos.raw(rounds + 1, size, drifted=drifted)
    batches = [photos.prepared(each) for each in raw]
    sides = {
        "ours": lambda number: photos.auto.step(raw[number]),
        "plain": lambda number: _forward(plain, batches[number]),
    }
    ours, other = in_turn(sides, rounds).values()
    return ours, other


def auto(photos: Photos, rounds: int) -> Iterator[str]:
    yield line("`auto` while nothing drifts", *_against_forward(photos, 2 * rounds, BATCH, drifted=False))
    photos.auto.reset()
    yield line("`auto`, batch of 36, against a forward pass", *_against_forward(photos, 2 * rounds, BATCH))
    singly = _against_forward(photos, _SINGLES, 1)
    yield line("the same, batch of 1, median", *singly)
    yield line("the same, 99th percentile", *singly, percentile=99)


def tent(photos: Photos, rounds: int) -> Iterator[str]:
    from torch_ttt.engine.tent_engine import TentEngine

    # torch-ttt adapts only two-dimensional batch norm, so the network has no bottleneck.
    whole, batches = _plain_network(photos), [photos.prepared(each) for each in photos.raw(rounds + 1)]
    head = nn.Linear(2048, len(photos.auto.classes), device=photos.device)
    model = nn.Sequential(whole[0], whole[1], head)
    trained = photos.fit("backbone.train=head").export()
    head.load_state_dict({key: trained[f"head.{key}"] for key in head.state_dict()})
    ours = Adapter.wrap(model, "2", method="tent", shape=batches[0].shape[1:], device=photos.device)
    peer = TentEngine(deepcopy(model), {"lr": 1e-3, "num_steps": 1, "copy_model": False}).eval()
    peer.model.train()
    mine, theirs = [], []
    sides = {
        "ours": lambda number: mine.append(ours.step(batches[number])),
        "peer": lambda number: theirs.append(peer(batches[number])[0].softmax(1).cpu()),
    }
    timings = in_turn(sides, rounds).values()
    yield line(
        "`tent` against torch-ttt", *timings, _agreement(torch.cat(mine), torch.cat(theirs)), faster=True
    )


def _agreement(mine: Tensor, theirs: Tensor) -> str:
    changed = int((mine.argmax(1) != theirs.argmax(1)).sum())
    return f"{changed} of {len(mine)} answers differ; probabilities within {(mine - theirs).abs().max():.0e}"


def distillation(photos: Photos, rounds: int, scope: str) -> Iterator[str]:
    """Both sides take the same steps of one iteration, and are compared. A plain step of 20 takes minutes,
    so its time is that of 20 iterations and one answer. Ours runs all 20, unless the scope is `all`."""
    settings = ("method=mcc-sfd", f"method.adapt={scope}")
    twin, raw = photos.fit(*settings, "method.iterations=1"), photos.raw(rounds + 1)
    batches = [photos.prepared(each) for each in raw]
    engine, start = twin._session.engine, twin.export()
    plain = PlainLoop(
        network(start).to(photos.device),
        {"all": "body"}.get(scope, scope.replace("-", "_")),
        photos.prepared(photos.source_files),
        photos.source_labels,
        twin.state_dict()["random"],
    )
    mine, theirs = [], []
    sides = {
        "twin": lambda number: mine.append(engine.step(engine.receive(batches[number])).losses),
        "iterate": lambda number: theirs.append(plain.iterate(batches[number])),
        "answer": lambda number: plain.answer(batches[number]).cpu(),
    }
    if scope != "all":
        full = photos.fit(*settings)
        sides["full"] = lambda number: number and full.step(raw[number])
    timings = in_turn(sides, rounds)
    iterations = 1 if scope == "all" else _ITERATIONS
    seconds = iterations * np.array(timings["iterate"].seconds) + timings["answer"].seconds
    other = Timing(seconds.tolist(), timings["iterate"].peak_mb)

    pairs = zip(mine, theirs, strict=True)
    loss_gap = max(abs(float(ours[name]) - loss) for ours, each in pairs for name, loss in each.items())
    end, weights = twin.export(), dict(plain.student.named_parameters())
    gap, moved = (
        torch.cat([(end[key] - base[key].detach().cpu()).flatten() for key in weights]).norm()
        for base in (weights, start)
    )
    note = f"losses within {loss_gap:.0e}; weights within {gap / moved:.0e} of their change"
    work = f"`mcc-sfd`, `{scope}`, steps of {iterations}, against the plain loop"
    yield line(work, timings.get("full", timings["twin"]), other, note, faster=True)


def folder(photos: Photos, rounds: int) -> Iterator[str]:
    plain, model = _plain_network(photos), photos.scratch / "model.ouda"
    batch = photos.prepared(photos.raw(1)[0])
    photos.auto.save(model)
    dslr = photos.office / "dslr"
    count = len(list(dslr.rglob("*.jpg")))
    adapt = (
        sys.executable,
        "-m",
        "ouda_core",
        "adapt",
        model,
        dslr,
        "stream=shuffled",
        f"device={photos.device}",
    )
    _forward(plain, batch)
    sides = {
        "ours": lambda number: command(*adapt, "--out", photos.scratch / f"{number}.csv"),
        "plain": lambda _: [_forward(plain, batch[: count - done]) for done in range(0, count, BATCH)],
    }
    timings = in_turn(sides, rounds, warm_up=0).values()
    yield line(f"`ouda adapt` on {count} JPEGs, start to exit, against the forward passes", *timings)


def option(photos: Photos, rounds: int, name: str, value: object) -> Iterator[str]:
    """Against the default, from one saved model. Then once more, resumed after the first step."""
    model, halfway, batches = (
        photos.scratch / "model.ouda",
        photos.scratch / "on.ouda",
        photos.raw(rounds + 1),
    )
    photos.auto.save(model)
    changed = {"device": photos.device, name: value}
    fast = Adapter.load(model, **changed)
    mine, theirs = [], []
    sides = {
        "ours": lambda number: (mine.append(fast.step(batches[number])), number or fast.save(halfway)),
        "default": lambda number: theirs.append(photos.auto.step(batches[number])),
    }
    timings = in_turn(sides, rounds).values()
    exact = torch.equal(Adapter.load(halfway, **changed).step(batches[1]), mine[1])
    answers = torch.cat(mine), torch.cat(theirs)
    labels = [fast.classes.index(file.parent.name) for file in photos.target_files[: len(answers[0])]]
    right = " against ".join(str(int((each.argmax(1) == torch.tensor(labels)).sum())) for each in answers)
    note = f"{_agreement(*answers)}; {right} right; resume {'exact' if exact else 'not exact'}"
    yield line(f"`auto` with `{name}: {str(value).lower()}`, against the default", *timings, note)
