"""What a job on a saved model was asked to do."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt

from ouda_core.config.document import Document, Origin
from ouda_core.config.reading import parse_override
from ouda_core.config.validation import validated
from ouda_core.saving.loading import Loader, LoadSettings
from ouda_core.saving.model_file import read_model

STANDARD_INPUT = "-"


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
    health_every: PositiveInt = 100
    checkpoint_seconds: NonNegativeFloat = 60
    keep_snapshots: PositiveInt = 3


@dataclass(frozen=True)
class Request:
    loader: Loader
    settings: JobSettings
    skip_unreadable: bool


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
) -> Request:
    saved = read_model(model.expanduser())
    named = {"target": target, "source": source, "labels": labels}
    values = [data_set(key, text) for key, text in named.items() if text is not None]
    values += map(parse_override, overrides)
    # `method.iterations=5` changes the file's own method, and `method=…` replaces it.
    changes_method = any(key.startswith("method.") for key, _, _ in values)
    start = {"plugins": list(plugins)} | ({"method": saved.description.method} if changes_method else {})
    document = Document.of(start).with_values(values)
    settings = validated(JobSettings, document.data, document, ())
    return Request(Loader(saved, document, settings, allow_code=allow_code), settings, skip_unreadable)


def data_set(key: str, text: str) -> tuple[str, Any, Origin]:
    return parse_override(f"{key}={text}") if text.startswith("{") else (key, text, Origin())
