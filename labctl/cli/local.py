"""Commands: local up and down."""

import typer

app = typer.Typer()
