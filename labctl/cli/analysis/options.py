"""Options of the commands that read files."""

from pathlib import Path
from typing import Annotated

import typer

Files = Annotated[
    list[Path], typer.Argument(metavar="FILE...", help="Kubernetes objects in YAML or JSON, a folder of them, or -.")
]
Recursive = Annotated[bool, typer.Option("--recursive", "-R", help="Read subfolders too.")]
Topology = Annotated[
    str | None, typer.Option("--topology", metavar="NAME", help="Add made-up nodes, such as pair or fleet:500.")
]
ConfigFile = Annotated[
    Path | None,
    typer.Option("--config", metavar="FILE", help="A scheduler config. Default: a snapshot's own, or the release's."),
]
Namespace = Annotated[
    str, typer.Option("--namespace", "-n", metavar="NAME", help="For the objects that name none, as with kubectl.")
]
Reschedule = Annotated[bool, typer.Option("--reschedule", help="Place the running pods again too, from scratch.")]
Plugins = Annotated[
    Path | None, typer.Option("--plugins", metavar="FILE", help="Scheduler plugins of your own, in Python. It is run.")
]


def classes_in(plugins: Path | None) -> dict[str, type]:
    if plugins is None:
        return {}
    from labctl.course.pluginfile import plugins_in

    return plugins_in(plugins)
