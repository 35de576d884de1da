"""Commands: conform."""

import typer

app = typer.Typer()
