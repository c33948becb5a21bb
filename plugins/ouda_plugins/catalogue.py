"""Hands `registry.toml` to the core through the same hook that a third party uses."""

import tomllib
from collections.abc import Iterator
from pathlib import Path

from ouda_core import Entry, hookimpl

_PACKAGE = Path(__file__).parent


@hookimpl
def ouda_register() -> Iterator[Entry]:
    # A wheel carries the file inside the package; an editable install reads the checkout's.
    packaged = _PACKAGE / "registry.toml"
    file = packaged if packaged.exists() else _PACKAGE.parents[1] / "registry.toml"
    for kind, entries in tomllib.loads(file.read_text(encoding="utf-8")).items():
        for name, fields in entries.items():
            target = _PACKAGE / fields["target"] if kind == "recipe" else fields["target"]
            yield Entry(kind, name, **fields | {"target": target})
