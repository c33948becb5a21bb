"""What ouda adds to a model's own cost, against its targets. All rows but `threads` are in CPU time."""

import gc
import tracemalloc
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from time import process_time
from unittest import mock

import numpy as np
import pandas as pd
import torch
from sklearn.datasets import make_classification
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

from ouda_core import Adapter, Fleet, run
from outside import networks
from photos import BATCH
from timing import Timing, in_turn

HEADER = "| work | measured | must reach | aim | beside it |\n" + "|---" * 5 + "|"
KEYS, MIXED_BATCH, RUN_PHOTOS = 10_000, 1000, 1123
_SOURCE, _SINGLES, _WARM_UP, _DRIFTED_KEYS = 3000, 400, 40, 16


def _row(*cells: str) -> str:
    return f"| {' | '.join(cells)} |"


def _times(ours: Timing, other: Timing) -> tuple[float, str]:
    """Of the means, so that a rare slow step counts."""
    mine, theirs = (1000 * float(np.mean(each.seconds)) for each in (ours, other))
    return mine / theirs, f"{mine:.3g} against {theirs:.3g} ms"


def whole_run(data: Path, scratch: Path) -> Iterator[str]:
    """Five of amazon's photos of each class are the source, and the target is from webcam and dslr.

    The method is at work throughout: a step that waits for the alarm reads the cache, and takes no time.
    """
    office = data / "office31"
    files = {
        "source": [file for each in office.glob("amazon/images/*") for file in sorted(each.iterdir())[:5]],
        "target": np.random.default_rng(0).permutation(sorted(office.glob("[dw]*/images/*/*.jpg")))[
            :RUN_PHOTOS
        ],
    }
    for part, own in files.items():
        for number, file in enumerate(own):
            (folder := scratch / part / file.parent.name).mkdir(parents=True, exist_ok=True)
            (folder / f"{number}.jpg").symlink_to(file)
    config = {part: str(scratch / part) for part in files} | {"device": "cpu", "cache": False}
    with mock.patch("time.perf_counter", process_time):
        result = run(config, "backbone.iterations=200", "method.when=always", out=scratch / "run")
    whole, steps = (result["timings"][each] for each in ("stream", "steps"))
    work = f"`ouda run` with `auto` on {RUN_PHOTOS:,} photos: the whole stream against its steps"
    yield _row(work, f"{whole / steps:.2f}×", "2.5×", "2×", f"{whole:.0f} against {steps:.0f} s")


def _resnet20(data: Path) -> tuple[Adapter, np.ndarray, np.ndarray]:
    """With clean pictures and noisy ones."""
    trained, random = networks.cifar_resnet(data, 20), np.random.default_rng(0)
    source = trained.images[::10], trained.labels[::10]
    adapter = Adapter.wrap(trained.module, source=source, preprocessing=trained.preprocessing, device="cpu")
    clean = random.permutation(np.load(data / "cifar10" / "test.npz")["x"])[: _WARM_UP + _SINGLES]
    return adapter, clean, (clean + random.normal(0, 20, clean.shape)).clip(0, 255).astype(np.uint8)


def threads(data: Path, rounds: int) -> Iterator[str]:
    """By the clock on the wall, so it needs two idle cores."""
    adapter, _, noisy = _resnet20(data)
    forks, batches = [adapter.fork(), adapter.fork()], np.split(noisy[: 10 * BATCH], 10)

    def stream(fork: Adapter) -> None:
        torch.set_num_threads(1)
        for batch in batches:
            fork.step(batch)

    with ThreadPoolExecutor(2) as pool:
        sides = {"one": lambda _: list(map(stream, forks)), "two": lambda _: list(pool.map(stream, forks))}
        gain, beside = _times(*in_turn(sides, 2 * rounds).values())
    work = "two adapters on two threads: their throughput against one thread's"
    yield _row(work, f"{gain:.2f}×", "1.5×", "1.9×", f"ResNet-20 under a drift; {beside}")


def singly(data: Path) -> Iterator[str]:
    adapter, clean, noisy = _resnet20(data)
    bare = networks.cifar_resnet(data, 20).module
    for name, pictures in (("while nothing drifts", clean), ("under a drift", noisy)):
        scaled = (pictures / 255 - networks.MEAN) / networks.DEVIATION
        prepared = torch.from_numpy(scaled).float().permute(0, 3, 1, 2).contiguous()
        sides = {
            "ours": lambda number, raw=pictures[:, None]: adapter.step(raw[number]),
            "bare": torch.no_grad()(lambda number, inputs=prepared[:, None]: bare(inputs[number])),
        }
        ratio, beside = _times(*in_turn(sides, _SINGLES, warm_up=_WARM_UP, clock=process_time).values())
        work = f"ResNet-20, batches of 1, against its forward pass, {name}"
        yield _row(work, f"{ratio:.2f}×", "1.5×", "1.2×", beside)


def _wrapped(rows: int) -> Iterator[tuple[str, Pipeline, Adapter, pd.DataFrame]]:
    """A booster and a far quicker model, each behind a scaler, with further rows of 20 columns."""
    values, labels = make_classification(_SOURCE + rows, 20, n_informative=8, n_classes=4, random_state=0)
    frame = pd.DataFrame(values).add_prefix("column ")
    source = frame[:_SOURCE], labels[:_SOURCE]
    models = {"boosted trees": HistGradientBoostingClassifier(), "logistic regression": LogisticRegression()}
    for name, model in models.items():
        own = make_pipeline(StandardScaler(), model).fit(*source)
        yield name, own, Adapter.wrap(own, source=source, device="cpu"), frame[_SOURCE:]


def pipeline() -> Iterator[str]:
    for name, own, adapter, frame in _wrapped(_WARM_UP + _SINGLES):
        rows = [frame[row : row + 1] for row in range(len(frame))]
        sides = {
            side: lambda number, call=call, rows=rows: call(rows[number])
            for side, call in (("ours", adapter.step), ("own", own.predict_proba))
        }
        ratio, beside = _times(*in_turn(sides, _SINGLES, warm_up=_WARM_UP, clock=process_time).values())
        work = f"a pipeline with {name}, one row at a time, against its `predict_proba`"
        yield _row(work, f"{ratio:.2f}×", "1.3×", "1.1×", beside)


def fleet() -> Iterator[str]:
    """Each row's key is drawn at random, so nearly all keys of a batch bring one row."""
    for name, _, adapter, frame in _wrapped(6 * KEYS):
        yield _fleet(name, adapter, frame)


def _kilobytes(many: Fleet, rows: pd.DataFrame, keys: np.ndarray) -> float:
    """A step replaces all that a key holds, so what is new after it is the key's size."""
    tracemalloc.start()
    many.step(rows, keys)
    gc.collect()
    size = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    return size / len(set(keys)) / 1000


def _fleet(name: str, adapter: Adapter, frame: pd.DataFrame) -> str:
    batches = [frame[row : row + MIXED_BATCH] for row in range(0, len(frame), MIXED_BATCH)]
    keys = np.random.default_rng(0).permutation(np.arange(len(frame)) % KEYS).reshape(len(batches), -1)
    many = Fleet(adapter)
    sides = {
        "one stream": lambda number: adapter.step(batches[number]),
        "fleet": lambda number: many.step(batches[number], keys[number]),
    }
    share, beside = _times(*in_turn(sides, len(batches) - 1, clock=process_time).values())
    alarms = many.health().alarms
    calm = _kilobytes(many, frame[:KEYS], np.arange(KEYS))
    drifted = _kilobytes(many, frame[:KEYS] + 2, np.arange(KEYS) % _DRIFTED_KEYS)
    work = f"a fleet of {KEYS:,} keys on {name}: a key's memory, and its rows a second against one stream's"
    beside = f"{beside} for {MIXED_BATCH:,} rows; {alarms} false alarms; {drifted:.0f} KB under a drift"
    return _row(work, f"{calm:.0f} KB, {share:.2f}×", "100 KB, 0.2×", "0.5×", beside)
