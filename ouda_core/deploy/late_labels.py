"""A file of labels, and its way into `ouda adapt`: each label only after its sample has been answered."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ouda_core.config.components import Resolver
from ouda_core.engine import serving
from ouda_core.engine.engine import Engine
from ouda_core.inputs.classes import listing, match_classes
from ouda_core.monitoring.pending import id_text
from ouda_core.support.errors import UserError
from ouda_core.support.spreadsheet import from_text

_ARRAYS = (".npz", ".npy", ".mat")


@dataclass(frozen=True)
class LabelFile:
    labels: dict[str, str]
    """The class of each sample, by its id, in the file's order."""
    notes: list[str]

    @classmethod
    def read(cls, resolver: Resolver, value: Any) -> "LabelFile":
        """A table of ids and labels, or any data set that has both."""
        if isinstance(value, str) and not (Path(value).expanduser().is_dir() or value.endswith(_ARRAYS)):
            value = {"name": resolver.registry.built_in("dataset", "labels"), "path": value}
        samples = resolver.dataset(value, ("labels",)).component.read()
        labels: dict[str, str] = {}
        for row in np.flatnonzero(samples.labels >= 0).tolist() if samples.labels is not None else ():
            assert samples.labels is not None
            name = id_text(from_text(str(row if samples.names is None else samples.names[row])))
            label = from_text(samples.classes[samples.labels[row]])
            if labels.setdefault(name, label) != label:
                raise UserError(f"labels: `{name}` is both `{labels[name]}` and `{label}`. Keep one of them")
        return cls(labels, [*samples.notes, *["There is no label in the file."] * (not labels)])

    def positions(self, classes: Sequence[str], *, skip_unknown: bool) -> dict[str, int]:
        present = list(dict.fromkeys(self.labels.values()))
        matches = (
            match_classes(sorted(present), classes, "labels", skip_unknown=skip_unknown) if present else {}
        )
        position = {name: number for number, name in enumerate(classes)}
        return {name: position[matches[label]] for name, label in self.labels.items() if label in matches}


class LateLabels:
    """`saved` is what a checkpoint holds of it, if the job resumes."""

    def __init__(self, engine: Engine, labels: dict[str, int], delay: int, saved: dict[str, Any]) -> None:
        self._engine, self._labels, self._delay = engine, labels, delay
        self._waiting: deque[tuple[int, str]] = deque(map(tuple, saved.get("waiting", ())))
        self._taken: set[str] = set(saved.get("taken", ()))

    def saved(self) -> dict[str, Any]:
        return {"waiting": list(self._waiting), "taken": sorted(self._taken)}

    def __bool__(self) -> bool:
        return bool(self._labels)

    def __contains__(self, name: str) -> bool:
        return name in self._labels and name not in self._taken

    def start(self, names: Sequence[str] | None) -> list[str]:
        """Hand in the labels of what an earlier job has answered. `names` are those of this job's input,
        or None if it has only row numbers."""
        earlier = [name for name in self._labels if name in self._engine.watch.pending]
        own = filter(str.isdecimal, earlier) if names is None else map(id_text, map(str, names))
        if both := sorted(set(earlier).intersection(own)):
            raise UserError(
                f"labels: {listing(both, 5)} may mean samples of this input, or those of the same names that "
                "the model has answered before. Give each sample a name of its own, or start from a model "
                "that has not seen them"
            )
        self._taken.update(earlier)
        return self._learn(earlier)

    def after(self, names: Sequence[str], answered: int) -> list[str]:
        """Hand in what is due, now that the job has answered so many samples, the last of them `names`."""
        for place, name in enumerate(names, answered - len(names) + 1):
            if name in self:
                self._taken.add(name)
                self._waiting.append((place + self._delay, name))
        due = []
        while self._waiting and self._waiting[0][0] <= answered:
            due.append(self._waiting.popleft()[1])
        return self._learn(due)

    def finish(self) -> list[str]:
        """Hand in all the rest, so that each label that was of no use is reported."""
        rest = [name for _, name in self._waiting] + [name for name in self._labels if name in self]
        self._waiting.clear()
        return self._learn(rest)

    def _learn(self, names: list[str]) -> list[str]:
        return serving.learn(self._engine, names, [self._labels[name] for name in names]) if names else []
