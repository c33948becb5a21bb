"""How soon the alarm rises on drift, and how often it does without any."""

import numpy as np
from torch import nn

from ouda_core import Adapter
from outside import networks, streams
from outside.rows import TABLES
from setting import Lines, Setting, batches

DRAWS, LOOK_EVERY, CLEAN_START, PATIENCE = 20, 12, 504, 204


def watcher(inputs: np.ndarray, labels: np.ndarray) -> Adapter:
    """Drift is measured on the input, so a single layer stands in for the network."""
    module = nn.Sequential(nn.Flatten(), nn.Linear(inputs[0].size, labels.max() + 1))
    pictures = networks.Trained(module, inputs, labels).preprocessing if inputs.ndim == 4 else None
    return Adapter.wrap(module, source=(inputs, labels), preprocessing=pictures, method="source-only")


def first_alarm(adapter: Adapter, inputs: np.ndarray, before: np.ndarray | None = None) -> float:
    adapter.reset()
    if before is not None:
        adapter.step(before)
    for number, batch in enumerate(batches(inputs, LOOK_EVERY), 1):
        adapter.step(batch)
        if adapter.health().alarm:
            return number * LOOK_EVERY
    return np.inf


def true_alarms(setting: Setting) -> Lines:
    adapter, clean = watcher(*setting.cifar_source(0)), setting.cifar(None).inputs[:CLEAN_START]
    for when, before in (("from the start", None), ("after 504 clean pictures", clean)):
        delays = {
            each: first_alarm(adapter, setting.cifar(each).inputs[:PATIENCE], before)
            for each in streams.CORRUPTIONS
        }
        slowest = ", ".join(f"{name} {delays[name]}" for name in sorted(delays, key=delays.get)[-3:])
        yield (
            f"samples until the alarm, 15 corruptions, {when}",
            f"median {np.median(list(delays.values())):.0f}; {slowest}",
        )
    adapter = watcher(*networks.pacs_style(setting.data, "photo"))
    for style in ("cartoon", "art_painting"):
        stream = streams.in_order(
            *networks.pacs_style(setting.data, style), "shuffled", np.random.default_rng(0)
        )
        yield f"samples until the alarm, PACS {style}", f"{first_alarm(adapter, stream.inputs)}"


def false_alarms(setting: Setting) -> Lines:
    raised = dict.fromkeys(("shuffled", "sorted", "lopsided"), 0)
    for draw in range(DRAWS):
        adapter = watcher(*setting.cifar_source(draw))
        for order in raised:
            raised[order] += first_alarm(adapter, setting.cifar(None, order, draw).inputs) < np.inf
    yield (
        f"draws of {DRAWS} with an alarm, clean CIFAR-10",
        ", ".join(f"{key} {count}" for key, count in raised.items()),
    )
    for order, arranged in (("shuffled", np.asarray), ("in the order of time", np.sort)):
        raised = dict.fromkeys(TABLES, 0)
        for name in TABLES:
            source = streams.table(setting.data, name)[0]
            for draw in range(DRAWS):
                rows = np.random.default_rng(draw).permutation(len(source.labels))
                held_out, kept = map(arranged, np.split(rows, [len(rows) // 3]))
                adapter = watcher(source.inputs[kept], source.labels[kept])
                raised[name] += first_alarm(adapter, source.inputs[held_out]) < np.inf
        counts = ", ".join(f"{key} {count}" for key, count in raised.items())
        yield f"draws of {DRAWS} with an alarm, a held-out third of a table's source, {order}", counts
