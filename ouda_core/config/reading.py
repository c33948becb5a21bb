"""YAML files, recipes and `key=value` overrides become a `Document`."""

import io
import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode

from ouda_core.config.document import Document, Key, Origin
from ouda_core.config.migration import rename_prior
from ouda_core.registry.catalogue import Registry
from ouda_core.support.errors import UserError, suggest
from ouda_core.support.suffixes import is_onnx_file

MAX_BYTES = 256 * 1024
MAX_VALUES = 20_000
MAX_DEPTH = 20

ConfigLike = str | Path | Mapping[str, Any] | None


class _Constructor(SafeConstructor):
    """`2024-01-05`, `2024_01` and `007` stay text, as they name folders. Options still read the numbers."""

    def construct_object(self, node: Any, deep: bool = False) -> Any:
        if isinstance(node, ScalarNode):
            kind = str(node.tag).rpartition(":")[2]
            if kind == "timestamp" or (kind in ("int", "float") and re.search(r"^0[\dxob]|_", node.value)):
                return node.value
        return super().construct_object(node, deep)


def open_config(config: ConfigLike, overrides: Iterable[str] = ()) -> Document:
    """Read a file, a recipe's name or a mapping, and apply the overrides. An ONNX file is the backbone."""
    config = {"backbone": str(config)} if is_onnx_file(config) else config
    if config is None or isinstance(config, Mapping):
        document = Document.of(config or {})
    else:
        document = read_document(_file_or_recipe(str(config)))
    return document.with_values(map(parse_override, overrides))


def _file_or_recipe(text: str) -> Path:
    # Unlike pathlib's, these do not raise for an unknown `~user` or a very long name.
    if os.path.isfile(file := os.path.expanduser(text)):  # noqa: PTH111, PTH113
        return Path(file)
    registry = Registry()
    if text not in registry.names("recipe"):
        raise UserError(f"`{text}` is neither a file nor a recipe: {suggest(text, registry.names('recipe'))}")
    return Path(registry.find("recipe", text).entry.target)


def read_document(file: Path) -> Document:
    try:
        with file.open("rb") as stream:
            content = stream.read(MAX_BYTES + 1)
    except OSError as error:
        raise UserError(f"{file}: {error.strerror}") from error
    if len(content) > MAX_BYTES:
        raise UserError(f"{file}: a config may hold at most {MAX_BYTES // 1024} KiB")
    data, lines = _parse(content, str(file))
    if not isinstance(data, dict):
        found = "is empty" if data is None else "is not a mapping"
        raise UserError(f"{file}: the file {found}; write one `key: value` on each line")
    rename_prior(data.get("method"))
    folder = file.absolute().parent
    origins = {key: Origin(f"{file}:{line}", folder) for key, line in lines.items()}
    return Document(data, origins | {(): Origin(str(file), folder)})


def parse_override(text: str) -> tuple[str, Any, Origin]:
    dotted, equals, written = text.partition("=")
    if not equals or not all(dotted.split(".")):
        raise UserError(f"`{text}` is not an override: write key=value, such as stream.batch_size=1")
    # Anything but a word or a bracketed value stays text, so that a path may hold `#`, `: ` or `*`.
    is_word = written.lstrip("+-").translate(str.maketrans("", "", ".+-")).isalnum()
    is_yaml = is_word or written.startswith(("[", "{", "'", '"'))
    value = _parse(written.encode(errors="replace"), f"`{text}`")[0] if is_yaml else written
    return dotted, value, Origin("command line")


def to_yaml(data: Mapping[str, Any]) -> str:
    yaml = YAML(typ="safe", pure=True)
    yaml.default_flow_style = False
    yaml.representer.sort_base_mapping_type_on_output = False
    text = io.StringIO()
    yaml.dump(dict(data), text)
    return text.getvalue()


def _parse(content: bytes, label: str) -> tuple[Any, dict[Key, int]]:
    # Text pasted from a web page. To YAML these are letters, so its own message would point elsewhere.
    if found := re.search(rb"(?m)^ *(-|[\w-]+:)?\xc2\xa0", content):
        number = content.count(b"\n", 0, found.end()) + 1
        raise UserError(f"{label}:{number}: not valid YAML: a no-break space: use plain spaces")
    try:
        lines = _lines(YAML(typ="safe", pure=True).compose(io.BytesIO(content)), label)
        yaml = YAML(typ="safe", pure=True)
        yaml.Constructor = _Constructor
        return _plain(yaml.load(io.BytesIO(content))), lines
    except MarkedYAMLError as error:
        line = f":{error.problem_mark.line + 1}" if error.problem_mark else ""
        problem = " ".join(filter(None, [error.context, error.problem]))
        if "'\\t'" in problem:
            problem = "a tab: use spaces"
        raise UserError(f"{label}{line}: not valid YAML: {problem}") from error
    except RecursionError as error:
        raise UserError(f"{label}: values are nested more than {MAX_DEPTH} deep") from error
    except UserError:
        raise
    except (YAMLError, ValueError, TypeError) as error:
        raise UserError(f"{label}: not valid YAML in UTF-8: {str(error).splitlines()[0]}") from error


def _lines(root: Node | None, label: str) -> dict[Key, int]:
    """The line of each key. Walking the nodes also bounds what aliases would expand to."""
    lines: dict[Key, int] = {}
    pending: list[tuple[Key, Any]] = [((), root)]
    values = 0
    while pending:
        key, node = pending.pop()
        children: list[tuple[str | int, Node, Node]] = []
        if isinstance(node, MappingNode):
            children = [(name.value if name.id == "scalar" else "?", name, item) for name, item in node.value]
        elif isinstance(node, SequenceNode):
            children = [(position, item, item) for position, item in enumerate(node.value)]
        values += len(children)
        if values > MAX_VALUES or len(key) > MAX_DEPTH:
            limit = f"{MAX_VALUES:,} values, {MAX_DEPTH} deep"
            raise UserError(f"{label}: with its aliases expanded, a config may hold at most {limit}")
        for slot, marked, item in children:
            lines[(*key, slot)] = marked.start_mark.line + 1
            pending.append(((*key, slot), item))
    return lines


def _plain(value: Any) -> Any:
    """Unshare aliases, and keep to the types of JSON."""
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_plain(item) for item in value]
    return value if value is None or isinstance(value, str | int | float) else str(value)
