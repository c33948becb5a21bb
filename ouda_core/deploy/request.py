"""What a job on a saved model was asked to do."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt

from ouda_core.config.document import Document, Origin
from ouda_core.config.plan import plan_source
from ouda_core.config.reading import parse_override
from ouda_core.config.validation import validated
from ouda_core.fitting.stage import fit_plan
from ouda_core.keyed.file import unloaded
from ouda_core.keyed.shelf import DEFAULT_IN_MEMORY, Shelf
from ouda_core.saving.loading import Loader, LoadSettings
from ouda_core.saving.model_file import ModelFile, read_model, save_model
from ouda_core.serving.monitors.fallback import Measure
from ouda_core.support.errors import UserError
from ouda_core.support.suffixes import is_onnx_file

STANDARD_INPUT = "-"
_OF_THE_FIT = ("backbone", "source", "method", "device", "plugins")


class JobSettings(LoadSettings):
    target: Any = None
    """The command's INPUT. Overrides such as `target.root=…` are options of its dataset."""
    stream: Any = None
    """By default the input's own order."""
    seed: int | None = Field(default=None, ge=0, lt=2**32)
    """Of the stream's order; by default the model's."""
    unknown_classes: Literal["refuse", "skip"] = "refuse"
    labels: Any = None
    """Late labels, which reach the model once their samples are answered."""
    label_delay: NonNegativeInt = 0
    """How many further samples are answered before a label is handed in."""
    max_pending: NonNegativeInt | None = None
    """Keep what was served for so many of the latest named samples, for a later job's labels."""
    fallback_by: Measure | None = None
    """By default the model's."""
    health_every: PositiveInt = 100
    checkpoint_seconds: NonNegativeFloat = 60
    keep_snapshots: PositiveInt = 3
    block_size: PositiveInt = 10_000
    """With `--by`, the rows that are answered between two chances of a checkpoint."""
    partitions: PositiveInt = 16
    """A block's keys are dealt into so many, which is the most that a cluster works on at once."""
    max_in_memory: NonNegativeInt = DEFAULT_IN_MEMORY


@dataclass(frozen=True)
class Request:
    loader: Loader
    settings: JobSettings
    skip_unreadable: bool
    by: str | None
    """The column of keys."""
    shelf: Shelf
    """The keys that the model file holds."""


def open_request(
    model: Path,
    target: str | None = None,
    overrides: Sequence[str] = (),
    *,
    source: str | None = None,
    labels: str | None = None,
    plugins: Sequence[Path] = (),
    allow_code: bool = False,
    skip_unreadable: bool = False,
    by: str | None = None,
) -> Request:
    named = {"target": target, "source": source, "labels": labels}
    values = [data_set(key, text) for key, text in named.items() if text is not None]
    values += map(parse_override, overrides)
    if is_onnx_file(model):
        saved = _fitted_around(model.expanduser(), values, plugins)
        values = [each for each in values if each[0].partition(".")[0] != "backbone"]
    else:
        saved = read_model(model.expanduser())
    # `method.iterations=5` changes the file's own method, and `method=…` replaces it.
    changes_method = any(key.startswith("method.") for key, _, _ in values)
    start = {"plugins": list(plugins)} | ({"method": saved.description.method} if changes_method else {})
    document = Document.of(start).with_values(values)
    settings = validated(JobSettings, document.data, document, ())
    shelf = Shelf(settings.max_in_memory)
    loader = Loader(
        saved if by is None else unloaded(saved, shelf), document, settings, allow_code=allow_code
    )
    if shelf.standings and loader.changes_method:
        raise UserError(f"method: the keys of {model} go on with their own. `ouda reset` drops them")
    return Request(loader, settings, skip_unreadable, by, shelf)


def _fitted_around(
    file: Path, values: Sequence[tuple[str, Any, Origin]], plugins: Sequence[Path]
) -> ModelFile:
    """What `ouda fit` would have saved for an ONNX file."""
    own = [each for each in values if each[0].partition(".")[0] in _OF_THE_FIT]
    document = Document.of({"backbone": str(file), "plugins": list(plugins)}).with_values(own)
    plan = plan_source(document)
    with TemporaryDirectory() as folder:
        save_model(fit_plan(plan)[0], fitted := Path(folder, "model.ouda"))
        return replace(read_model(fitted), path=file)


def data_set(key: str, text: str) -> tuple[str, Any, Origin]:
    return parse_override(f"{key}={text}") if text.startswith("{") else (key, text, Origin())
