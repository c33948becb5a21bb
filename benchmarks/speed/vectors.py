"""The rows on feature vectors."""

from collections.abc import Iterator
from itertools import permutations
from pathlib import Path

import numpy as np
import torch

from ouda_core import Adapter, NeighbourIndex
from timing import in_turn, line

_DOMAINS = ("amazon", "dslr", "webcam")


def coral(data: Path) -> Iterator[str]:
    """One round is one of the six tasks. Both sides read the files."""
    from skada import CORALAdapter, make_da_pipeline
    from sklearn.linear_model import LogisticRegression

    tasks = [
        [data / "office31-resnet50" / f"{name}.npz" for name in pair] for pair in permutations(_DOMAINS, 2)
    ]
    accuracies: dict[str, dict[int, float]] = {"auto, online": {}, "source-only": {}, "CORAL, offline": {}}
    fitted = {}

    def read(file: Path) -> tuple[np.ndarray, np.ndarray]:
        arrays = np.load(file)
        order = np.random.default_rng(0).permutation(len(arrays["y"]))
        return arrays["x"][order].astype(np.float32), arrays["y"][order]

    def ours(number: int) -> None:
        source, target = tasks[task := number % len(tasks)]
        fitted[task] = adapter = Adapter.fit({"source": str(source), "cache": False, "device": "cpu"})
        vectors, labels = read(target)
        answers = torch.cat([adapter.step(batch) for batch in torch.from_numpy(vectors).split(36)])
        accuracies["auto, online"][task] = np.mean(answers.argmax(1).numpy() == labels)

    def peer(number: int) -> None:
        (taught, taught_labels), (vectors, labels) = map(read, tasks[task := number % len(tasks)])
        domains = np.repeat([1, -1], [len(taught), len(vectors)])
        hidden = np.concatenate([taught_labels, np.full(len(vectors), -1)])
        pipeline = make_da_pipeline(CORALAdapter(), LogisticRegression(max_iter=1000))
        pipeline.fit(np.concatenate([taught, vectors]), hidden, sample_domain=domains)
        accuracies["CORAL, offline"][task] = np.mean(pipeline.predict(vectors) == labels)

    timings = in_turn({"ours": ours, "peer": peer}, len(tasks)).values()
    for task, adapter in fitted.items():
        vectors, labels = read(tasks[task][1])
        accuracies["source-only"][task] = np.mean(
            adapter.predict(vectors, adapted=False).argmax(1).numpy() == labels
        )
    note = "; ".join(f"{name} {100 * np.mean(list(each.values())):.1f}" for name, each in accuracies.items())
    yield line("Office-31 features, fit and adapt, against skada", *timings, note, faster=True)


def lookups(data: Path, rounds: int) -> Iterator[str]:
    """A million unit vectors: Office-31 features projected to 256 columns, each drawn anew with noise."""
    torch.manual_seed(0)
    real = np.concatenate([np.load(data / "office31-resnet50" / f"{name}.npz")["x"] for name in _DOMAINS])
    centres = torch.from_numpy(real).float() @ torch.randn(real.shape[1], 256)
    centres = torch.nn.functional.normalize(centres - centres.mean(0))

    def draw(count: int) -> torch.Tensor:
        noisy = torch.randn(count, 256).div_(32).add_(centres[torch.randint(len(centres), (count,))])
        return noisy.div_(noisy.norm(dim=1, keepdim=True))

    index, queries = NeighbourIndex(256), draw(36 * (5 * rounds + 1)).split(36)
    index.add(draw(1_000_000), torch.arange(1_000_000))
    found, exact = [], []
    sides = {
        "faiss": lambda number: found.append(index.search(queries[number], 10)[1]),
        "torch": lambda number: exact.append((queries[number] @ index.vectors.T).topk(10).indices),
    }
    timings = in_turn(sides, 5 * rounds).values()
    recall = (torch.cat(found)[:, :, None] == torch.cat(exact)[:, None]).any(1).float().mean()
    work = "36 lookups among 1,000,000 vectors, against a matrix product"
    yield line(work, *timings, f"recall@10 {recall:.3f}", faster=True)
