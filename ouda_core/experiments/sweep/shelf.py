"""Data sets read once, however many trials are planned on them."""

import json
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest.mock import patch

from ouda_core.config.components import Resolver
from ouda_core.config.document import Document, Key
from ouda_core.config.plan import Data, RunPlan, plan_run
from ouda_core.config.settings import Config
from ouda_core.config.validation import validated
from ouda_core.engine.source import samples_fingerprint
from ouda_core.interfaces.dataset import Dataset, Samples
from ouda_core.registry.catalogue import Registry


class Shelf:
    def __init__(self) -> None:
        self._samples: dict[tuple[type, str], Samples] = {}
        self._fingerprints: dict[tuple[type, str], str] = {}
        self._kinds: dict[str, set[type[Dataset]]] = {}

    def plan(self, document: Document) -> RunPlan:
        with self._serving(self._kinds_in(document)):
            return plan_run(document)

    def fingerprint(self, data: Data) -> str:
        """Of the samples as they were read, before they were matched to any source."""
        key = _key(data.dataset.component)
        if key not in self._fingerprints:
            self._fingerprints[key] = samples_fingerprint(self._samples[key])
        return self._fingerprints[key]

    def _kinds_in(self, document: Document) -> set[type[Dataset]]:
        config = validated(Config, document.data, document, ())
        key = json.dumps([config.source, config.target, config.test, config.plugins], default=str)
        if key not in self._kinds:
            resolver = Resolver(document, Registry(config.plugins))
            written: dict[Key, Any] = {("source",): config.source, ("test",): config.test}
            if isinstance(config.target, list):
                written |= {("target", index): each for index, each in enumerate(config.target)}
            else:
                written["target",] = config.target
            self._kinds[key] = {
                type(resolver.dataset(value, place).component)
                for place, value in written.items()
                if value is not None
            }
        return self._kinds[key]

    @contextmanager
    def _serving(self, kinds: set[type[Dataset]]) -> Iterator[None]:
        with ExitStack() as patches:
            for kind, read in [(kind, kind.read) for kind in kinds]:
                patches.enter_context(patch.object(kind, "read", self._once(kind, read)))
            yield

    def _once(self, kind: type, read: Callable[[Dataset], Samples]) -> Callable[[Dataset], Samples]:
        def read_once(dataset: Dataset) -> Samples:
            if type(dataset) is not kind:
                return read(dataset)
            if _key(dataset) not in self._samples:
                self._samples[_key(dataset)] = read(dataset)
            return self._samples[_key(dataset)]

        return read_once


def _key(dataset: Dataset) -> tuple[type, str]:
    return type(dataset), dataset.options.model_dump_json()
