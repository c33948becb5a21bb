"""Running a row, and its figures. Labels are used here, after each stream, and reach no adapter."""

import json
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from sklearn.metrics import balanced_accuracy_score

from ouda_core import Adapter
from outside.rows import PARTS, Row

COLUMNS = ("source-only", "auto", "running", "bn", "tent", "mixed")


_known_answers: dict[tuple[str, int], torch.Tensor] = {}


def source_answers(adapter: Adapter, network: str | None, inputs: np.ndarray) -> torch.Tensor:
    """A trained network meets the same pictures in many rows, and answers each once."""
    if network is None:
        return adapter.predict(inputs, adapted=False)
    keys = [(network, hash(each.tobytes())) for each in inputs]
    if new := [place for place, key in enumerate(keys) if key not in _known_answers]:
        answers = adapter.predict(inputs[new], adapted=False)
        _known_answers.update(zip((keys[place] for place in new), answers, strict=True))
    return torch.stack([_known_answers[key] for key in keys])


def trial(row: Row, method: Any, seed: int) -> dict[str, float]:
    """`online` accuracy and mean recall, as means over the row's streams. None is the source model."""
    adapter, found = row.adapter(method or "source-only", seed), defaultdict(list)
    for stream in row.streams(np.random.default_rng(seed)):
        adapter.reset()
        size = row.batch_size if method else 36
        batches = (stream.inputs[start : start + size] for start in range(0, len(stream.labels), size))
        answers = torch.cat(
            [adapter.step(each) if method else source_answers(adapter, row.network, each) for each in batches]
        )
        for name, part in stream.scored.items():
            labels, classes = stream.labels[part], answers[part].argmax(1).numpy()
            found[name].append(np.mean(labels == classes))
            found[f"{name} recall".strip()].append(balanced_accuracy_score(labels, classes))
    return {name: 100 * float(np.mean(values)) for name, values in found.items()}


def run(name: str, row: Row, folder: Path, seeds: int, only: list[str] | None) -> None:
    """Each trial's figures go to a file of their own, and a trial that has one is not run again."""
    folder.mkdir(parents=True, exist_ok=True)
    methods = {"source-only": None, "auto": "auto"} | row.others | {part: PARTS[part] for part in row.parts}
    for label, method in methods.items():
        for seed in range(1 if label in PARTS else seeds) if only is None or label in only else ():
            if not (file := folder / f"{label}.{seed}.json").exists():
                file.write_text(json.dumps(figures := trial(row, method, seed)))
                print(f"{name}, {label}, seed {seed}: {figures['']:.1f}", flush=True)


def table_lines(name: str, row: Row, folder: Path) -> Iterator[str]:
    """Markdown rows: the mean and the standard deviation over the seeds."""
    found = {
        label: [json.loads(file.read_text()) for file in sorted(folder.glob(f"{label}.*.json"))]
        for label in (*COLUMNS, *row.parts)
    }
    for measure in ("", "recall", "clean again"):
        if any(measure in each for each in found["auto"]) and (measure != "recall" or "lopsided" in name):
            cells = [_cell([each[measure] for each in found[label]]) for label in COLUMNS]
            first = {label: found[label][0][measure] for label in ("auto", *row.parts) if found[label]}
            parts = ", ".join(f"{label} {value:.1f}" for label, value in first.items()) if row.parts else ""
            yield f"| {' | '.join([f'{name} {measure}'.strip(), *cells, parts])} |"


def _cell(values: list[float]) -> str:
    spread = f" ± {np.std(values, ddof=1):.1f}" if len(values) > 1 else ""
    return f"{np.mean(values):.1f}{spread}" if values else ""
