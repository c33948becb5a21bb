"""Checks on a dataset."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from pydantic import ValidationError

from ouda_core.inputs.fingerprints import samples_fingerprint
from ouda_core.inputs.matching import checked, describe
from ouda_core.interfaces.dataset import Dataset, Samples
from ouda_core.support.errors import UserError
from ouda_core.testing.faults import Fault, described, explaining, rebuilt, require


def _read(dataset: Dataset) -> Samples:
    with explaining("When it is read", "Check an instance whose options name a small data set that exists."):
        samples = dataset.read()
    require(isinstance(samples, Samples), f"`read` returns {described(samples)}. Return `Samples`.")
    for field in ("classes", "names", "columns", "notes"):
        texts = getattr(samples, field)
        require(
            texts is None or (not isinstance(texts, str) and all(isinstance(each, str) for each in texts)),
            f"`{field}` is {texts!r:.80}. Give a list of `str`.",
        )
    with explaining("When the core takes its samples", "Make the fields of `Samples` agree."):
        samples = checked(samples, "the result")
        describe(samples)
    return samples


def reads_well_formed_samples(dataset: Dataset) -> None:
    samples = _read(rebuilt(dataset))
    if not isinstance(samples.inputs, np.ndarray):
        missing = next((file for file in samples.inputs if not Path(file).is_file()), None)
        require(missing is None, f"It lists {missing}, which is no file. Raise a `UserError` that names it.")


def reads_the_same_twice(dataset: Dataset) -> None:
    used = rebuilt(dataset)
    first, *others = (samples_fingerprint(_read(each)) for each in (used, used, rebuilt(dataset)))
    require(
        others == [first, first],
        "Two readings differ, so a run could not resume. Sort the files, and leave shuffling to streams.",
    )


def a_missing_path_is_a_user_error(dataset: Dataset) -> None:
    advice = "Raise a `UserError` that names the path."
    with TemporaryDirectory() as folder, explaining("When `path` does not exist", advice):
        try:
            rebuilt(dataset, path=Path(folder, "missing", dict(dataset.options)["path"].name)).read()
        except (UserError, ValidationError):
            return
    raise Fault(f"It reads samples from a `path` that does not exist. {advice}")


def recognises_only_its_own(dataset: Dataset) -> None:
    with TemporaryDirectory() as folder:
        file = Path(folder, "notes.unheard-of")
        file.write_bytes(b"\x00\xff\xfe")
        with explaining("When `recognises` gets a foreign file or a folder", "Return False for those."):
            dataset.recognises(Path(folder))
            claimed = dataset.recognises(file)
    require(not claimed, f"`recognises` claims {file.name}, which is not its own. Look at the suffix.")
    require(
        "path" in dataset.Options.model_fields,
        "It defines `recognises`, but has no option `path` to be given the file in. Add `path: Path`.",
    )
