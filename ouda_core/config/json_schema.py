"""A JSON Schema of configs, for editors, built from whatever is registered."""

import inspect
from typing import Any

from ouda_core.config.settings import Config, MethodSettings, OptimizerSettings
from ouda_core.interfaces.errors import UserError
from ouda_core.registry.catalogue import Registry

Schema = dict[str, Any]


def config_schema(registry: Registry) -> Schema:
    definitions: Schema = {}
    for kind in ("aligner", "memory", "backbone", "stream", "dataset", "discrepancy"):
        definitions[kind] = _kind(registry, kind, definitions)
    definitions["dataset"]["anyOf"] += [{"type": "string"}, {"type": "object", "not": {"required": ["name"]}}]

    method = MethodSettings.model_json_schema()
    del method["$defs"]
    names = {"enum": registry.names("method")}
    optimizer = OptimizerSettings.model_json_schema()
    method["properties"] |= {
        "name": names,
        "aligners": {"anyOf": [_list_of("aligner"), {"type": "object"}]},
        "memories": {"anyOf": [_list_of("memory"), {"type": "object"}]},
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


def _kind(registry: Registry, kind: str, definitions: Schema) -> Schema:
    choices: list[Schema] = [{"enum": registry.names(kind)}]
    for name in registry.names(kind):
        try:
            target = registry.load(kind, name)
        except UserError:
            continue
        if inspect.isclass(target):
            options = target.Options.model_json_schema()
            definitions |= options.pop("$defs", {})
            options["required"] = ["name", *options.get("required", [])]
        else:
            options = {"type": "object", "properties": {}}
        options["properties"]["name"] = {"const": name}
        choices.append(options | {"title": name, "description": registry.find(kind, name).entry.summary})
    return {"anyOf": choices}
