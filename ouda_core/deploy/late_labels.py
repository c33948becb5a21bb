"""A file of labels, and its way into `ouda adapt`: each label only after its sample has been answered."""

from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from ouda_core.config.components import Resolver
from ouda_core.inputs.classes import listing, lookalikes, loosely, match_classes
from ouda_core.interfaces.dataset import Samples
from ouda_core.serving.pending import id_text
from ouda_core.serving.session import Session
from ouda_core.support.errors import UserError
from ouda_core.support.spreadsheet import from_text

_ARRAYS = (".npz", ".npy", ".mat")


def labelled(samples: Samples) -> Iterator[tuple[str, str]]:
    """The id and the class of each sample that has one."""
    for row, label in enumerate(() if samples.labels is None else samples.labels.tolist()):
        if label >= 0:
            name = str(row if samples.names is None else samples.names[row])
            yield id_text(from_text(name)), from_text(samples.classes[label])


@dataclass(frozen=True)
class LabelFile:
    labels: dict[str, str]
    """The class of each sample, by its id, in the file's order."""
    notes: list[str]
    by_row: bool
    """Whether it has no ids, so that those above are the numbers of its rows."""
    has_gaps: bool

    @classmethod
    def read(cls, resolver: Resolver, value: Any, reading: Mapping[str, Any]) -> "LabelFile":
        """A table of ids and labels, or any data set that has both. `reading` is the blueprint's."""
        table = resolver.registry.built_in("dataset", "labels")
        if isinstance(value, str) and not (Path(value).expanduser().is_dir() or value.endswith(_ARRAYS)):
            value = {"name": table, "path": value}
        if reading.get("name") == resolver.registry.built_in("dataset", "table"):
            reading = {**reading, "name": table}  # Labels often come under the source's own columns.
        samples = resolver.dataset(value, ("labels",), reading).component.read()
        labels: dict[str, str] = {}
        for name, label in labelled(samples):
            if loosely(labels.setdefault(name, label)) != loosely(label):
                raise UserError(f"labels: `{name}` is both `{labels[name]}` and `{label}`. Keep one of them")
        notes = [*samples.notes, *["There is no label in the file."] * (not labels)]
        gaps = bool(labels) and int(np.flatnonzero(np.asarray(samples.labels) >= 0)[-1]) >= len(labels)
        return cls(labels, notes, samples.names is None, gaps)

    def of_input(self, names: Sequence[str] | None, count: int | None) -> "LabelFile":
        """Labels without ids get those of the input's rows, if that is known to have `count` of them."""
        if not (self.by_row and count):
            return self
        if self.has_gaps and (rows := max(map(int, self.labels)) + 1) > count:
            raise UserError(
                f"labels: with its empty rows, the file has {rows:,} rows for {count:,} samples. Give each "
                "sample one row, or give the labels their ids in a column `sample`"
            )
        ids = {str(row): id_text(str(name)) for row, name in enumerate(names or ())}
        return replace(
            self,
            labels={ids.get(row, f"row {row}" if ids else row): each for row, each in self.labels.items()},
        )

    def positions(self, classes: Sequence[str], *, skip_unknown: bool) -> dict[str, int]:
        # Labels that are typed by hand spell one class in several ways.
        alike = {loosely(name): name for name in set(classes).difference(lookalikes(classes))}
        spelt = {label: alike.get(loosely(label), label) for label in set(self.labels.values())}
        present = sorted(set(spelt.values()))
        found = match_classes(present, classes, "labels", skip_unknown=skip_unknown) if present else {}
        matches = {label: found[name] for label, name in spelt.items() if name in found}
        position = {name: number for number, name in enumerate(classes)}
        return {name: position[matches[label]] for name, label in self.labels.items() if label in matches}


class LateLabels:
    """`saved` is what a checkpoint holds of it, if the job resumes."""

    def __init__(self, session: Session, labels: dict[str, int], delay: int, saved: dict[str, Any]) -> None:
        self._session, self._labels, self._delay = session, labels, delay
        self._waiting: deque[tuple[int, str]] = deque(map(tuple, saved.get("waiting", ())))
        self._taken: set[str] = set(saved.get("taken", ()))
        self.finished: bool = saved.get("finished", False)

    def saved(self) -> dict[str, Any]:
        return {"waiting": list(self._waiting), "taken": sorted(self._taken), "finished": self.finished}

    def __bool__(self) -> bool:
        return bool(self._labels)

    def __contains__(self, name: str) -> bool:
        return name in self._labels and name not in self._taken

    def start(self, names: Sequence[str] | None) -> list[str]:
        """Hand in the labels of what an earlier job has answered. `names` are those of this job's input,
        or None if it has only row numbers."""
        earlier = [name for name in self._labels if name in self._session.pending]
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
        self.finished = False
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
        if self.finished:
            return []
        self.finished = True
        rest = [name for _, name in self._waiting] + [name for name in self._labels if name in self]
        self._waiting.clear()
        return self._learn(rest)

    def _learn(self, names: list[str]) -> list[str]:
        return self._session.learn(names, [self._labels[name] for name in names]) if names else []
