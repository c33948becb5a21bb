"""A JSON Schema of configs, for editors, built from whatever is registered."""

from typing import Any

from ouda_core.config.distances import as_aligner
from ouda_core.config.settings import Config, MethodSettings, OptimizerSettings
from ouda_core.interfaces.discrepancy import Discrepancy
from ouda_core.registry.catalogue import Registry
from ouda_core.support.errors import UserError

Schema = dict[str, Any]


def config_schema(registry: Registry) -> Schema:
    definitions: Schema = {}
    for kind in ("aligner", "memory", "backbone", "stream", "dataset", "discrepancy"):
        definitions[kind] = _kind(registry, kind, definitions)
    # A path or `name/part`, bare or with the options of whichever dataset reads it.
    unnamed = _any_options(definitions["dataset"]["anyOf"], {"not": {"enum": registry.names("dataset")}})
    definitions["dataset"]["anyOf"] += [{"type": ["string", "integer"]}, unnamed]

    method = MethodSettings.model_json_schema()
    del method["$defs"]
    names = {"enum": registry.names("method")}
    optimizer = OptimizerSettings.model_json_schema()
    method["properties"] |= {
        "name": names,
        "aligners": _items_or_changes(registry, "aligner", definitions),
        "memories": _items_or_changes(registry, "memory", definitions),
        "optimizer": {"anyOf": [optimizer["properties"]["name"], optimizer]},
    }

    schema = Config.model_json_schema()
    for key, shape in {
        "source": _one("dataset"),
        "target": {"anyOf": [_one("dataset"), _list_of("dataset")]},
        "test": {"anyOf": [_one("dataset"), {"type": "null"}]},
        "backbone": _one("backbone"),
        "stream": _one("stream"),
        "method": {"anyOf": [names, method]},
        "monitor": _list_of("discrepancy"),
    }.items():
        schema["properties"][key] |= shape
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema, "$defs": definitions}


def _one(kind: str) -> Schema:
    return {"$ref": f"#/$defs/{kind}"}


def _list_of(kind: str) -> Schema:
    return {"type": "array", "items": _one(kind)}


def _any_options(choices: list[Schema], name: Schema) -> Schema:
    """Where the component is chosen later, a key must at least be an option of some component."""
    keys = sorted({key for choice in choices for key in choice.get("properties", ())})
    return {"type": "object", "properties": {"name": name}, "propertyNames": {"enum": keys}}


def _items_or_changes(registry: Registry, kind: str, definitions: Schema) -> Schema:
    names, removed = {"enum": _names(registry, kind)}, {"type": "null"}
    changes = {
        "type": "object",
        "propertyNames": {"anyOf": [names, {"pattern": r"^\d+$"}]},
        "additionalProperties": {"anyOf": [names, removed, _any_options(definitions[kind]["anyOf"], names)]},
    }
    return {"anyOf": [_list_of(kind), _one(kind), changes]}


def _names(registry: Registry, kind: str) -> list[str]:
    return list(dict.fromkeys(registry.names(kind) + registry.names("discrepancy") * (kind == "aligner")))


def _kind(registry: Registry, kind: str, definitions: Schema) -> Schema:
    choices: list[Schema] = [{"enum": _names(registry, kind)}]
    choosers = []
    for name in _names(registry, kind):
        try:
            target = registry.load(kind, name)
            if kind == "aligner" and isinstance(target, type) and issubclass(target, Discrepancy):
                target = as_aligner(target)
        except UserError:
            continue
        if not hasattr(target, "Options"):
            choosers.append(name)
            continue
        options = target.Options.model_json_schema()
        definitions |= options.pop("$defs", {})
        options["required"] = ["name", *options.get("required", [])]
        options["properties"]["name"] = {"const": name}
        choices.append(options | {"title": name, "description": registry.find(kind, name).entry.summary})
    return {"anyOf": [*choices, _any_options(choices, {"enum": choosers})] if choosers else choices}
