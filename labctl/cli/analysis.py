"""Commands: simulate, explain, compare and snapshot."""

import typer

app = typer.Typer()
