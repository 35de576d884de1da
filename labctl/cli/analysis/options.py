"""The options shared by explain, simulate, compare and capacity, which read Kubernetes objects from files."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from labctl.report.progress import TerminalProgress

if TYPE_CHECKING:
    from labctl.library import Options

Files = Annotated[
    list[Path],
    typer.Argument(
        metavar="FILE...",
        help="YAML or JSON files of Kubernetes objects, folders of such files, or - for standard input.",
    ),
]
Recursive = Annotated[bool, typer.Option("--recursive", "-R", help="Read subfolders too.")]
Topology = Annotated[
    str | None,
    typer.Option("--topology", metavar="NAME", help="Add a named set of fake nodes, such as pair or fleet:500."),
]
ConfigFile = Annotated[
    Path | None,
    typer.Option(
        "--config",
        metavar="FILE",
        help="A KubeSchedulerConfiguration file. Default: the snapshot's config, or else the release's default.",
    ),
]
Namespace = Annotated[
    str,
    typer.Option(
        "--namespace", "-n", metavar="NAME", help="The namespace for objects that name none, as with kubectl."
    ),
]
Reschedule = Annotated[bool, typer.Option("--reschedule", help="Also schedule the running pods again, from scratch.")]
Plugins = Annotated[
    Path | None,
    typer.Option(
        "--plugins", metavar="FILE", help="A Python file with your own scheduler plugins. labctl executes it."
    ),
]
Verbose = Annotated[
    bool, typer.Option("--verbose", "-v", help="Also show the tables, every cure and the scheduler's own messages.")
]
Html = Annotated[
    Path | None, typer.Option(metavar="FILE", dir_okay=False, help="Also write the result as an HTML page with charts.")
]


def reading(
    namespace: str,
    topology: str | None,
    plugins: Path | None,
    recursive: bool,
    version: str | None,
    inventory: Path | None,
) -> "Options":
    """Convert the shared options to the keyword arguments of the functions in `labctl.library`."""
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
    """Execute the --plugins file, if there is one, and return its plugin classes by name."""
    if plugins is None:
        return {}
    from labctl.course.pluginfile import plugins_in

    return plugins_in(plugins)
