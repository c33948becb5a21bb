"""`ouda new-plugin`."""

import typer

app = typer.Typer()
