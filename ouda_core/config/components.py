"""A name or mapping in a config becomes a configured component."""

import inspect
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

from ouda_core.config.distances import as_aligner
from ouda_core.config.document import Document, Key, name_of
from ouda_core.config.validation import validated
from ouda_core.interfaces.component import Component
from ouda_core.interfaces.dataset import Dataset
from ouda_core.interfaces.discrepancy import Discrepancy
from ouda_core.interfaces.facts import Facts
from ouda_core.registry.catalogue import Registry
from ouda_core.registry.hooks import PROJECT
from ouda_core.support.errors import UserError, suggest
from ouda_core.support.suffixes import is_onnx_file

ComponentT = TypeVar("ComponentT", bound=Component, covariant=True)


@dataclass(frozen=True)
class Chosen(Generic[ComponentT]):
    name: str
    component: ComponentT
    origin: str = ""

    def as_config(self) -> dict[str, Any]:
        return {"name": self.name, **self.component.options.model_dump(mode="json")}

    def fresh(self) -> ComponentT:
        """Another instance with the same options and no state."""
        return type(self.component)(**dict(self.component.options))


@dataclass(frozen=True)
class Resolver:
    document: Document
    registry: Registry
    stored: bool = False
    """Whether the method is a saved model's, which must open even with a setting that does nothing."""

    def mapping(self, value: Any, key: Key) -> dict[str, Any]:
        """A bare name stands for `{name: …}`, and an ONNX file for the backbone that runs it."""
        if key == ("backbone",) and is_onnx_file(file := name_of(value)):
            options = dict(value) if isinstance(value, Mapping) else {}
            return options | {"name": "onnx", "path": self.document.path((*key, "name"), str(file))}
        if isinstance(value, Mapping):
            return dict(value)
        if value is None or isinstance(value, bool | list):
            raise self.document.error(key, f"should be a name or a mapping, but is {value!r:.80}")
        return {"name": str(value)}

    def load(self, kind: str, name: Any, key: Key) -> Any:
        try:
            return self.registry.load(kind, str(name))
        except UserError as error:
            raise self.document.error(key, str(error)) from error

    def component(
        self, base: type[ComponentT], value: Any, key: Key, facts: Facts | None = None
    ) -> Chosen[ComponentT]:
        """With `facts`, the name may be left out, or be that of a function which chooses."""
        kind = base.__name__.lower()
        options = self.mapping(value, key)
        if "name" not in options and facts is None:
            raise self.document.error(key, f"needs a `name`: {suggest('', self.registry.names(kind))}")
        name = str(options.pop("name", "auto"))
        target = self.load(kind, name, key)
        if inspect.isfunction(target) and facts is not None:
            choice = self.mapping(target(facts), key)
            if self.registry.find(kind, name).origin == PROJECT:
                choice["name"] = self.registry.built_in(kind, choice["name"])
            return self.component(base, choice | options, key)
        listed = self.registry.find(kind, name)
        stands_in = listed.entry.kind != kind
        needed = Discrepancy if stands_in else base
        if not (inspect.isclass(target) and issubclass(target, needed)):
            raise self.document.error(key, f"the {kind} `{name}` must be a subclass of `{needed.__name__}`")
        if inspect.isabstract(target):
            missing = ", ".join(sorted(target.__abstractmethods__))  # type: ignore[union-attr]
            raise self.document.error(key, f"the {kind} `{name}` must define `{missing}`")
        if stands_in:
            return Chosen(name, self._distance(name, target, options, key), listed.origin)
        component: Any = target(**dict(validated(target.Options, options, self.document, key)))
        return Chosen(name, component, listed.origin)

    def _distance(self, name: str, discrepancy: Any, options: dict[str, Any], key: Key) -> Any:
        if "weight" in discrepancy.Options.model_fields:
            raise self.document.error(key, f"an aligner keeps `weight` for itself: rename that of `{name}`")
        kind = as_aligner(discrepancy)
        aligner = kind(**dict(validated(kind.Options, options, self.document, key)))
        try:
            aligner.require_samples_and_gradient()
        except UserError as error:
            raise self.document.error(key, f"`{name}` cannot be an aligner: {error}") from error
        return aligner

    def dataset(
        self, value: Any, key: Key, reading: Mapping[str, Any] | None = None, **told: Any
    ) -> Chosen[Dataset]:
        """Also reads `name/part`, and a bare path as what it is. `reading` is the blueprint's.

        `told` is what the model needs, such as `as_is`. It goes to a dataset that has such an option.
        """
        if isinstance(value, Chosen):
            return value
        if isinstance(value, tuple) or hasattr(value, "shape"):
            raise self.document.error(key, "give a file or a name: only an `Adapter` takes data in memory")
        options = self.mapping(value, key)
        self._require_text(value if isinstance(value, Mapping) else {"name": value}, key)
        if "name" not in options and "path" in options:
            options |= self._recognised(self.document.path((*key, "path"), str(options["path"])), key)
        elif "name" in options and not ("path" in options or "part" in options):
            text = str(options["name"])
            path = self.document.path((*key, "name"), text)
            name, _, part = text.partition("/")
            is_named = name in self.registry.names("dataset")
            if is_named and not (path.exists() and "root" not in options):
                options |= {"name": name} | ({"part": part} if part else {})
            else:
                options |= self._recognised(path, key, name)
        chosen = self.component(Dataset, options, key)  # type: ignore[type-abstract]
        adopted = {
            name: each for name, each in told.items() if each and name in dict(chosen.component.options)
        }
        if reading and reading.get("name") == chosen.name:
            adopted |= chosen.component.adopt(
                {name: each for name, each in reading.items() if name != "name"}
            )
        if not adopted:
            return chosen
        return self.component(Dataset, {**adopted, **options}, key)  # type: ignore[type-abstract]

    def _require_text(self, options: Mapping[str, Any], key: Key) -> None:
        """An unset shell variable must not come to mean the working folder, nor `1.10` the folder `1.1`."""
        for written in (options.get("name"), options.get("path")):
            if written == "":
                raise self.document.error(key, "is empty: give a path or the name of a data set")
            if isinstance(written, float):
                raise self.document.error(key, f"reads as the number {written}: start the path with `./`")

    def _recognised(self, path: Path, key: Key, first_word: str = "") -> dict[str, Any]:
        names = self.registry.names("dataset")
        if not path.exists():
            hint = suggest(first_word, names)
            nearest = f"; for a named data set, {hint}" if hint.endswith("?") else ""
            raise self.document.error(key, f"{path} does not exist{nearest}")
        of_plugins = {each.entry.name for each in self.registry.listed("dataset") if each.origin != PROJECT}
        for name in sorted(names, key=lambda name: name not in of_plugins):
            try:
                dataset = self.registry.load("dataset", name)
            except UserError:
                continue  # Only a config that names a broken plugin should suffer from it.
            if dataset.recognises(path):
                return {"name": name, "path": path}
        raise self.document.error(
            key, f"no dataset recognises {path}: write {{name: …, path: …}}, and {suggest('', names)}"
        )
