"""`ouda new-plugin`."""

from typing import Annotated

import typer

from ouda_core.cli.output import say
from ouda_core.cli.scaffold import write_plugin

app = typer.Typer()


@app.command("new-plugin")
def new_plugin(
    kind: Annotated[str, typer.Argument(help="One of memory, aligner, discrepancy, validator.")],
    name: Annotated[str, typer.Argument(help="What configs will call it, such as my-memory.")],
) -> None:
    """Write the package ouda-NAME, with a working component and its tests."""
    folder = write_plugin(kind, name)
    say(f"Wrote {folder}. Next:\n  pip install -e ./{folder}\n  pytest {folder}\n  ouda show {name}")
