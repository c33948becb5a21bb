"""pydantic's verdicts, told with the line and the nearest name."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from ouda_core.config.document import Document, Key
from ouda_core.support.errors import UserError, suggest

ModelT = TypeVar("ModelT", bound=BaseModel)


def validated(model: type[ModelT], values: Mapping[str, Any], document: Document, key: Key) -> ModelT:
    """The values found at `key` as a model, with their paths made absolute."""
    try:
        result = model.model_validate(values)
    except ValidationError as error:
        raise _explain(error, model, document, key) from error
    _refuse_switched_numbers(result, values, document, key)
    paths: dict[str, Any] = {}
    for name, value in result:
        if isinstance(value, Path):
            paths[name] = document.path((*key, name), value)
        elif isinstance(value, list) and value and all(isinstance(item, Path) for item in value):
            paths[name] = [document.path((*key, name, index), item) for index, item in enumerate(value)]
    return result.model_copy(update=paths)


def _refuse_switched_numbers(result: BaseModel, values: Any, document: Document, key: Key) -> None:
    """pydantic would read `bottleneck: true` as a width of 1."""
    for name, value in result:
        written = values.get(name)
        if isinstance(value, BaseModel) and isinstance(written, Mapping):
            _refuse_switched_numbers(value, written, document, (*key, name))
        elif isinstance(written, bool) and not isinstance(value, bool):
            raise document.error((*key, name), f"should be a number, but is {str(written).lower()}")


def _explain(error: ValidationError, model: type[BaseModel], document: Document, key: Key) -> UserError:
    # A misspelt key also shows up as a missing one; the misspelling is the cause.
    problem = min(error.errors(), key=lambda each: each["type"] != "extra_forbidden")
    place: Key = ()
    for part in problem["loc"]:
        # pydantic also lists the branch of a union that it tried.
        if place and isinstance(part, str) and problem["type"] not in ("extra_forbidden", "missing"):
            field = model.model_fields.get(str(place[0]))
            if part not in getattr(field and field.annotation, "model_fields", ()):
                break
        place = (*place, part)
    if problem["type"] == "extra_forbidden":
        for part in place[:-1]:
            model = getattr(model.model_fields.get(str(part)), "annotation", model)
        message = f"unknown key: {suggest(str(place[-1]), getattr(model, 'model_fields', ()))}"
    elif problem["type"] == "missing":
        message = "this key is required" if isinstance(place[-1], str) else "the list is too short"
    elif problem["type"] == "value_error":
        message = problem["msg"].removeprefix("Value error, ")
    else:
        message = f"{problem['msg'].removeprefix('Input ')}, but is {problem['input']!r:.80}"
    return document.error((*key, *place), message)
