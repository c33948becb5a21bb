"""Reading a finished run."""

import csv
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache, cached_property
from itertools import islice, pairwise
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open

from ouda_core.config.reading import read_document
from ouda_core.experiments.report.protocols import ON_THE_STREAM
from ouda_core.experiments.run_folder import RunFolder
from ouda_core.interfaces.validator import Candidate
from ouda_core.registry.catalogue import Registry
from ouda_core.support.errors import UserError
from ouda_core.support.versions import CANDIDATES_FORMAT, DETAILS_FORMAT, refuse_newer

_NEEDED = ("method", "stream", "source_used", "evaluated_on", "classes", "nuclear_norm", "steps", "drift")


class Run:
    def __init__(self, path: Path) -> None:
        self.folder = folder = RunFolder(path)
        self.result = folder.read_result()
        if missing := [key for key in _NEEDED if key not in self.result]:
            raise UserError(f"{folder.result} is not a run's result: it has no `{missing[0]}`")
        try:
            self.steps = list(folder.read_steps())
        except (OSError, ValueError) as error:
            raise UserError(f"{folder.steps} cannot be read: {error}. Restore it, or run again") from error
        if len(self.steps) != self.result["steps"]:
            found = f"{len(self.steps)} of {self.result['steps']} steps"
            raise UserError(f"{folder.steps} has {found}. Restore it, or run again")

    @cached_property
    def config(self) -> dict[str, Any]:
        """Only labels depend on it, so a report does without one that cannot be read."""
        try:
            return read_document(self.folder.config).data
        except UserError:
            return {}

    def score(self, protocol: str, section: str = "accuracy") -> float | None:
        return self.result.get(section, {}).get(protocol)

    def baseline_of(self, protocol: str) -> float | None:
        """Source-only on the same samples, which a test set or repeats set apart from `source_only`."""
        if protocol not in ON_THE_STREAM:
            return self.score("source_only")
        if "correct" not in self.steps[0]:
            return None
        return 100 * sum(step["correct"]["source_only"] for step in self.steps) / self.result["samples"]

    def series(self, *keys: str) -> tuple[np.ndarray, np.ndarray]:
        """The steps whose record has a value under these nested keys, and the values."""
        found = []
        for step in self.steps:
            value: Any = step
            for key in keys:
                value = None if value is None else value.get(key)
            if value is not None:
                found.append((step["step"], value))
        numbers, values = np.array(found, dtype=float).reshape(-1, 2).T
        return numbers, values

    def accuracy_curve(self) -> tuple[np.ndarray, np.ndarray]:
        numbers, values = self.series("accuracy")
        return np.r_[0, numbers], np.r_[self.result["accuracy"]["source_only"], values]

    @cached_property
    def details(self) -> dict[str, np.ndarray]:
        if not self.folder.details.exists():
            return {}
        with _opened(self.folder.details, DETAILS_FORMAT) as file:
            return {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118

    @cached_property
    def samples_key(self) -> str | None:
        """The same for trials that validators can compare. None if it kept nothing for them."""
        if not self.folder.candidates.exists():
            return None
        with _opened(self.folder.candidates, CANDIDATES_FORMAT) as file:
            return file.metadata()["samples"]

    def candidate(self, protocol: str) -> Candidate:
        with _opened(self.folder.candidates, CANDIDATES_FORMAT) as file:
            answers = np.exp(file.get_tensor(f"{protocol}.log_probabilities"), dtype=np.float32)
            return Candidate(
                probabilities=answers / answers.sum(1, keepdims=True),
                features=file.get_tensor(f"{protocol}.features").astype(np.float32),
                adapted=protocol != "source_only",
                source_accuracy=self.score(protocol, "source_accuracy"),
            )

    @cached_property
    def undone_steps(self) -> int:
        """Results of 0.1.0 tell of them only in notices."""
        told = (notice for step in self.steps for notice in step.get("notices", ()))
        return self.result.get("undone_steps") or sum("the step was undone" in each for each in told)

    @cached_property
    def order_follows_labels(self) -> bool:
        """Whether the stream arranges samples by class, or the data came arranged so."""
        return _needs_labels(self.result["stream"]) or _comes_in_runs(self.folder.predictions)


@contextmanager
def _opened(file: Path, known: int) -> Iterator[Any]:
    try:
        with safe_open(file, "numpy") as opened:
            refuse_newer(file, int((opened.metadata() or {})["format"]), known)
            yield opened
    except UserError:
        raise
    except (SafetensorError, KeyError, ValueError) as error:
        raise UserError(f"{file} cannot be read: {error}. Remove it to report without it") from error


def class_counts(steps: Iterable[dict[str, Any]]) -> Counter[str]:
    """How often each class was the answer in these steps."""
    counts: Counter[str] = Counter()
    for step in steps:
        counts.update(step["predicted"])
    return counts


@cache
def _needs_labels(stream: str) -> bool:
    try:
        return bool(Registry().load("stream", stream).needs_labels)
    except UserError:
        # A report runs no plugin file, so such a stream is judged by its answers alone.
        return False


def _comes_in_runs(predictions: Path) -> bool:
    """The source model is blind to order, so its answers repeat beyond chance only if the classes do."""
    if not predictions.exists():
        return False
    with predictions.open(encoding="utf-8", errors="replace", newline="") as lines:
        answers = [row.get("source_prediction") for row in islice(csv.DictReader(lines), 20_000)]
    if len(answers) < 2:
        return False
    chance = sum((count / len(answers)) ** 2 for count in Counter(answers).values())
    repeats = sum(first == second for first, second in pairwise(answers)) / (len(answers) - 1)
    return repeats - chance > max(0.1, 5 * (chance * (1 - chance) / len(answers)) ** 0.5)
