"""`ouda fit`, `adapt` and `predict`."""

import typer

app = typer.Typer()
