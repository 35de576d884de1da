"""Commands: the scheduler's config: check, plan, apply, backups and restore."""

import typer

app = typer.Typer()
