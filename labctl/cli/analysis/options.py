"""Options of the commands that read files."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from labctl.report.progress import TerminalProgress

if TYPE_CHECKING:
    from labctl.library import Options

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
Html = Annotated[Path | None, typer.Option(metavar="FILE", dir_okay=False, help="Also write a page with pictures.")]


def reading(
    namespace: str,
    topology: str | None,
    plugins: Path | None,
    recursive: bool,
    version: str | None,
    inventory: Path | None,
) -> "Options":
    return {
        "namespace": namespace,
        "topology": topology,
        "plugins": classes_in(plugins),
        "recursive": recursive,
        "kube_version": version,
        "inventory": inventory,
        "progress": TerminalProgress(piped=False),
    }


def classes_in(plugins: Path | None) -> dict[str, type]:
    if plugins is None:
        return {}
    from labctl.course.pluginfile import plugins_in

    return plugins_in(plugins)
