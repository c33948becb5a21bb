"""The Python face for many streams of one model."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from ouda_core.adapter import Adapter, in_turn
from ouda_core.fitting.wrapping import label_positions, positions_of
from ouda_core.keyed.file import stored, unloaded
from ouda_core.keyed.health import FleetHealth
from ouda_core.keyed.session import KeyedSession, places_of
from ouda_core.keyed.shelf import DEFAULT_IN_MEMORY, Shelf
from ouda_core.saving.model_file import MODEL_FILE, read_model, save_model
from ouda_core.serving.pending import id_texts, listed
from ouda_core.support.errors import UserError
from ouda_core.support.files import FOREIGN_MODELS, refuse_suffix


class Fleet:
    """One state for each device, person or site, so that one's drift changes no other's answers.

    Each key is answered as a fork of the adapter would answer its rows. Any thread may call a fleet, and
    the calls take turns. Plugins that observe steps are not told of a fleet's.

    Args:
        adapter: Where each new key starts. The fleet takes a copy.
        max_in_memory: Past so many keys, those that have been idle longest go to a temporary file.

    Examples:
        >>> import numpy as np
        >>> from sklearn.datasets import make_blobs
        >>> from sklearn.linear_model import LogisticRegression
        >>> from ouda_core import Adapter, Fleet
        >>> X, y = make_blobs(700, n_features=4, centers=3, random_state=0)
        >>> model = LogisticRegression().fit(X[:500], y[:500])
        >>> fleet = Fleet(Adapter.wrap(model, source=(X[:500], y[:500])))
        >>> batch, devices = X[500:], ["door", "yard"] * 100
        >>> batch[1::2, 0] += 30  # A sensor in the yard has drifted.
        >>> probabilities = fleet.step(batch, keys=devices)
        >>> {key: health.alarm for key, health in fleet.health().worst.items()}
        {'yard': True, 'door': False}
        >>> fleet.save("fleet.ouda")
        >>> Fleet.load("fleet.ouda", module=model).adapter("yard").health().samples
        100
    """

    def __init__(self, adapter: Adapter, *, max_in_memory: int = DEFAULT_IN_MEMORY) -> None:
        if not isinstance(adapter, Adapter):
            raise UserError(f"a fleet starts from an `Adapter`: wrap the {type(adapter).__name__} first")
        self._start, self._shelf = adapter.fork(), Shelf(max_in_memory)
        self._session = KeyedSession(self._start._session)
        self.notices: list[str] = []
        """What the last `step` or `learn` had to report, each behind its key."""

    def _turn(self) -> AbstractContextManager[None]:
        return self._start._turn()

    @classmethod
    def load(cls, path: str | Path, *, max_in_memory: int = DEFAULT_IN_MEMORY, **options: Any) -> "Fleet":
        """Go on exactly where a saved fleet stopped.

        Args:
            path: What `save` or `ouda adapt --by` wrote. A plain model gives a fleet with no keys.
            max_in_memory: As for a new fleet.
            **options: Those of `Adapter.load`, such as `module`.

        Raises:
            UserError: As `Adapter.load` does, and for a `method`, which the keys' states would not fit.
        """
        saved = unloaded(read_model(Path(path).expanduser()), shelf := Shelf(max_in_memory))
        if shelf.standings and options.get("method") is not None:
            raise UserError("method: a fleet's keys go on with their own. Start a new fleet for another")
        fleet = cls(Adapter.load(saved, **options))  # type: ignore[arg-type]
        fleet._shelf = shelf
        return fleet

    @in_turn
    def save(self, path: str | Path, *, overwrite: bool = False) -> None:
        """Write the model and every key's state as one file, which holds no pickle.

        Args:
            path: The file, by custom ending in `.ouda`.
            overwrite: Also replace a file that this fleet did not write.
        """
        refuse_suffix(Path(path), FOREIGN_MODELS, MODEL_FILE)
        save_model(self._session.start, file := self._start._claimed(path, overwrite), *stored(self._shelf))
        self._start._written.add(file)

    def __reduce__(self) -> tuple[Any, ...]:
        raise TypeError(
            "a fleet is not copied or pickled, as its keys may lie on disk: use `save` and `load`"
        )

    @property
    def classes(self) -> tuple[str, ...]:
        """The name of each column of the probabilities."""
        return self._start.classes

    @property
    @in_turn
    def keys(self) -> list[str]:
        """All that it has seen, in the order in which they first came."""
        return list(self._shelf.standings)

    @in_turn
    def step(self, batch: Any, keys: Any, ids: Any = None) -> Tensor:
        """Adapt each key to its own rows, and answer them all. A step that fails changes no key.

        Args:
            batch: As for `Adapter.step`. Each key's samples are in the order of time.
            keys: A text or a number for each sample. `7` and `"7"` are one key.
            ids: As for `Adapter.step`. With them, each key takes a step of its own, which is slower.

        Returns:
            Probabilities on the CPU, with a row for each sample, in the batch's order.
        """
        inputs, names = self._session.start.engine.prepare(batch), None if ids is None else id_texts(ids)
        owners = _key_texts(keys)
        _require_each(len(inputs), {"keys": owners, "ids": names})
        if not owners:
            self.notices = []
            return torch.empty(0, len(self.classes))
        places = places_of(owners)
        with self._shelf.lent(places, self._session.new) as states:
            answered = self._session.step(states, inputs, places, names)
        self.notices = answered.notices
        return answered.probabilities

    @in_turn
    def learn(self, ids: Any, labels: Any, keys: Any) -> list[str]:
        """Take the true classes of samples that `step` has answered, as `Adapter.learn` does.

        Args:
            ids: Those that `step` was given.
            labels: For each id its class.
            keys: For each id its key, which alone learns from the label.

        Returns:
            The `notices`, which name the keys and ids that were unknown.
        """
        names, owners, engine = id_texts(ids), _key_texts(keys), self._session.start.engine
        _require_each(len(names), {"keys": owners})
        known = positions_of(listed(labels, "labels"), len(names), label_positions(engine), "labels").tolist()
        places, seen = places_of(owners), self._shelf.standings
        unknown = [f"`{key}`: this key has had no step" for key in places if key not in seen]
        places = {key: rows for key, rows in places.items() if key in seen}
        with self._shelf.lent(places, self._session.new) as states:
            notices = self._session.learn(states, places, names, known)
        self.notices = notices + unknown
        return self.notices

    @in_turn
    def health(self, worst: int = 10) -> FleetHealth:
        """How many keys have an alarm, and which are the worst.

        Args:
            worst: How many keys to list, each with its `Health`.
        """
        return self._session.health(self._shelf, worst)

    @in_turn
    def adapter(self, key: Any) -> Adapter:
        """A copy of one key's state, to ask for its `health`, to `predict` with, or to `save`.

        Args:
            key: One of `keys`.
        """
        (name,) = _key_texts([key])
        if name not in self._shelf.standings:
            raise UserError(f"the fleet has no key `{name}`")
        return self._start._around(self._session.turned_to(self._shelf[name]).fork())


def _key_texts(keys: Any) -> list[str]:
    if "" in (texts := id_texts(keys, "keys")):
        raise UserError(f"keys: that of sample {texts.index('')} is empty, and each sample needs one")
    return texts


def _require_each(samples: int, lists: Mapping[str, Sequence[str] | None]) -> None:
    for what, given in lists.items():
        if given is not None and len(given) != samples:
            raise UserError(f"{what}: each sample needs one, but {samples} samples came with {len(given)}")
