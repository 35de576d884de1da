"""The options that say how to change the scheduler's config, which `plan` and `apply` share."""

from pathlib import Path
from typing import Annotated

import typer

from labctl.analysis.inputs import configs
from labctl.kube.config import loader
from labctl.surgery.editing import fields
from labctl.surgery.editing.change import SettingsChange

Sets = Annotated[
    list[str] | None,
    typer.Option(
        "--set",
        metavar="FIELD=VALUE",
        help="Set a field to a YAML value, as in percentageOfNodesToScore=50 or profiles[packer].plugins={...}.",
    ),
]
Unsets = Annotated[
    list[str] | None, typer.Option("--unset", metavar="FIELD", help="Remove a field, so that its default applies.")
]
ConfigFile = Annotated[
    Path | None,
    typer.Option("--config", metavar="FILE", help="Replace the whole config. --set and --unset apply on top."),
]


def change_of(sets: list[str] | None, unsets: list[str] | None, config_file: Path | None) -> SettingsChange:
    """Return the change that the options describe. Bad syntax is refused here, before any target is opened."""
    config = None
    if config_file:
        config, source = configs.read(config_file)
        loader.read_mapping(config, source)
    return SettingsChange(fields=dict(map(fields.assignment, sets or ())), unset=tuple(unsets or ()), config=config)
