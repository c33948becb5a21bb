"""A new plugin package, written from the templates beside this file. Loads no torch."""

import re
from importlib.util import find_spec
from pathlib import Path
from string import Template

from ouda_core.registry.catalogue import Registry
from ouda_core.support.errors import UserError, suggest

_TEMPLATES = Path(__file__).with_name("templates")
_LONGEST_NAME = 40
_USES = {
    "memory": 'run demo "method={aligners: [mcc], memories: [$name], source_free: true}"',
    "aligner": 'run demo "method={aligners: [$name]}"',
    "discrepancy": 'run demo "monitor=[$name]"',
    "validator": "report runs/sweep --validator $name",
}


def write_plugin(kind: str, name: str) -> Path:
    """Write the package into a new folder in the working folder, and return that."""
    if kind not in _USES:
        raise UserError(f"there is no template for `{kind}`: {suggest(kind, _USES)}")
    words = re.split("[-_]", name)
    module, folder = "_".join(["ouda", *words]), Path("-".join(["ouda", *words]))
    _check_name(kind, name, module)
    # The kind ends the class's name, which keeps it apart from everything that the template imports.
    parts = words if words[1:][-1:] == [kind] else [*words, kind]
    fields = {
        "kind": kind,
        "name": name,
        "package": folder.name,
        "module": module,
        "Class": "".join(map(str.capitalize, parts)),
        "use": Template(_USES[kind]).substitute(name=name),
    }
    files = {
        "pyproject.toml": "pyproject.toml",
        "README.md": "README.md",
        f"{module}/__init__.py": "register.py",
        f"{module}/{kind}.py": f"{kind}.py",
        f"tests/test_{kind}.py": "test.py",
    }
    try:
        folder.mkdir()
    except FileExistsError as error:
        raise UserError(f"{folder} exists: choose another name, or move it away") from error
    for path, template in files.items():
        text = Template((_TEMPLATES / f"{template}.in").read_text(encoding="utf-8")).substitute(fields)
        (folder / path).parent.mkdir(exist_ok=True)
        (folder / path).write_text(text, encoding="utf-8")
    return folder


def _check_name(kind: str, name: str, module: str) -> None:
    if len(name) > _LONGEST_NAME or not re.fullmatch(r"[a-z][a-z0-9]*([-_][a-z0-9]+)*", name):
        raise UserError(
            f"`{name:.60}` cannot name a plugin: use up to {_LONGEST_NAME} small letters, digits and single "
            f"hyphens, starting with a letter, as in `my-{kind}`"
        )
    if name in ("true", "false", "null"):
        raise UserError(f"a config would not read `{name}` as a name: choose another")
    for listed in Registry().listed(kind):
        if listed.entry.name == name:
            raise UserError(f"{listed.origin} already has the {kind} `{name}`: choose another name")
    if find_spec(module):
        raise UserError(f"the module `{module}` is already installed: choose another name")
