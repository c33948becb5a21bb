"""Data sets read once, however many trials are planned on them."""

from ouda_core.config.document import Document
from ouda_core.config.plan import Data, RunPlan, plan_run, read_checked
from ouda_core.inputs.fingerprints import samples_fingerprint
from ouda_core.interfaces.dataset import Dataset, Samples


class Shelf:
    def __init__(self) -> None:
        self._samples: dict[tuple[type, str], Samples] = {}
        self._fingerprints: dict[tuple[type, str], str] = {}

    def plan(self, document: Document) -> RunPlan:
        return plan_run(document, self._read_once)

    def fingerprint(self, data: Data) -> str:
        """Of the samples as they were read, before they were matched to any source."""
        key = _key(data.dataset.component)
        if key not in self._fingerprints:
            self._fingerprints[key] = samples_fingerprint(self._samples[key])
        return self._fingerprints[key]

    def _read_once(self, dataset: Dataset, what: str) -> Samples:
        if _key(dataset) not in self._samples:
            self._samples[_key(dataset)] = read_checked(dataset, what)
        return self._samples[_key(dataset)]


def _key(dataset: Dataset) -> tuple[type, str]:
    return type(dataset), dataset.options.model_dump_json()
