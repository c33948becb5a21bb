"""A sweep file with the command line's overrides applied."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ouda_core.config.document import Document, Key, Origin
from ouda_core.config.reading import parse_override, read_document
from ouda_core.config.settings import Config
from ouda_core.config.validation import validated
from ouda_core.experiments.sweep.settings import SweepSettings
from ouda_core.support.errors import UserError, suggest

Value = tuple[str, Any, Origin]
_LABELLED = ("tasks", "methods")
_NAMED_BY = {"source": "tasks", "target": "tasks", "method": "methods", "method.name": "methods"}


@dataclass(frozen=True)
class SweepFile:
    document: Document
    settings: SweepSettings
    overrides: list[Value]
    """Config keys from the command line, for every trial."""
    chosen: dict[str, list[str]]
    """The labels of `tasks` and of `methods` to run."""

    def ablates(self, label: str | None) -> bool:
        wanted = self.settings.ablate
        if wanted is None or isinstance(wanted, bool):
            return bool(wanted)
        if not self.settings.methods:
            raise self.document.error(("ablate",), "the file has no `methods` to name: write `ablate: true`")
        return label in select(wanted, self.settings.methods, self.document, ("ablate",))


def read_sweep(file: Path, words: Iterable[str] = ()) -> SweepFile:
    document = read_document(file.expanduser())
    for key in document.data:
        if key.partition(".")[0] in Config.model_fields:
            raise document.error((key,), "this is a key of a config: put it under `base`")
    document.data = {key: value for key, value in document.data.items() if value is not None}
    _spell_out_methods(document)
    overrides: list[Value] = []
    selections: dict[str, list[str]] = {}
    for dotted, value, origin in map(parse_override, words):
        section = dotted.partition(".")[0]
        if dotted in _LABELLED and not isinstance(value, dict):
            selections[dotted] = [str(each) for each in (value if isinstance(value, list) else [value])]
        elif section in SweepSettings.model_fields:
            _override(document, dotted, value, origin)
        elif document.data.get(labelled := _NAMED_BY.get(dotted, "")):
            raise UserError(
                f"command line: {dotted}: this would make the labels of `{labelled}` untrue: "
                f"choose among them with {labelled}=[LABEL,…]"
            )
        elif section in Config.model_fields:
            overrides.append((dotted, value, origin))
        else:
            known = [*SweepSettings.model_fields, *Config.model_fields]
            raise UserError(f"command line: {section}: unknown key: {suggest(section, known)}")
    _spell_out_methods(document)
    if isinstance(document.data.get("data"), int | float):
        document.data["data"] = str(document.data["data"])
    settings = validated(SweepSettings, document.data, document, ())
    if settings.data and not settings.data.is_dir():
        raise document.error(("data",), f"{settings.data} is not a folder")
    chosen = {
        section: select(
            selections.get(section), getattr(settings, section), Document.of({}, "command line"), (section,)
        )
        for section in _LABELLED
    }
    return SweepFile(document, settings, overrides, chosen)


def select(wanted: Any, labels: Iterable[str], document: Document, key: Key) -> list[str]:
    """Those of the labels that are wanted, in the file's order. None wants all."""
    if wanted is None:
        return list(labels)
    names = [str(each) for each in (wanted if isinstance(wanted, list) else [wanted])]
    if not names:
        raise document.error(key, "the list is empty: name at least one")
    for name in names:
        if name not in labels:
            raise document.error(key, f"the file has no label `{name}`: {suggest(name, labels)}")
    return [label for label in labels if label in names]


def _spell_out_methods(document: Document) -> None:
    """A list of names, `label:` and `label: name` all become mappings of config keys."""
    methods = document.data.get("methods")
    if isinstance(methods, list):
        for index, name in enumerate(methods):
            if not isinstance(name, str):
                raise document.error(
                    ("methods", index), "a list holds names: for settings write `label: {…}`"
                )
            document.origins["methods", name] = document.origin(("methods", index))
        methods = document.data["methods"] = dict.fromkeys(methods)
    for label, entry in methods.items() if isinstance(methods, dict) else ():
        if entry is None or isinstance(entry, str):
            methods[label] = {"method": entry or label}  # type: ignore[index]
        elif not isinstance(entry, dict):
            raise document.error(("methods", label), "should be a method's name or a mapping of config keys")


def _override(document: Document, dotted: str, value: Any, origin: Origin) -> None:
    key = _place(document, dotted)
    holder = document.data
    for part in key[:-1]:
        holder = holder.setdefault(part, {})
        if not isinstance(holder, dict):
            raise UserError(f"command line: {dotted}: `{part}` is not a mapping")
    # A grid given on the command line may be a single value, as in grid.seed=0.
    holder[key[-1]] = [value] if key[-2:-1] == ("grid",) and not isinstance(value, list) else value
    document.origins = {known: place for known, place in document.origins.items() if known[: len(key)] != key}
    document.origins[key] = origin


def _place(document: Document, dotted: str) -> tuple[str, ...]:
    """Labels and the config keys inside a section may hold dots themselves, so they stay whole."""
    section, _, rest = dotted.partition(".")
    if not rest or section == "resources":
        return tuple(dotted.split("."))
    if section not in _LABELLED:
        return section, rest
    labels = document.data.get(section)
    labels = list(labels) if isinstance(labels, dict) else []
    label = max((each for each in labels if f"{rest}.".startswith(f"{each}.")), key=len, default=None)
    if label is None and "." in rest:
        raise UserError(f"command line: {dotted}: no such label: {suggest(rest.partition('.')[0], labels)}")
    if label in (None, rest):
        return section, rest
    rest = rest.removeprefix(f"{label}.")
    return (section, str(label), *(rest.split(".", 1) if rest.startswith("grid.") else [rest]))
