"""The options that several commands share, and helpers that open the cluster or course that those options name."""

import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from labctl.common.errors import InputError, LabError

if TYPE_CHECKING:
    from labctl.common.progress import Progress
    from labctl.course.catalog import Catalog
    from labctl.targets.base import Target
    from labctl.targets.inventory import Inventory

ON_HELP = (
    "The cluster to use: sim (simulated), local (real binaries on this machine), kind (labctl's kind cluster),"
    " kind:NAME (your kind cluster), or a name in the inventory."
)

SCHEDULER_RESTART = "If the scheduler has to restart, new pods wait for up to about half a minute."
API_RESTART = "Undoing labctl's change of the API server stops the API server and scheduling for about a minute."


class OutputFormat(StrEnum):
    text = "text"
    json = "json"


def target_names(ctx: typer.Context, incomplete: str) -> list[str]:
    """Return the values that shell completion offers for --on. The container engine is asked only after `kind:`."""
    from labctl.targets import inventory
    from labctl.targets.kind import engine

    try:
        if incomplete.startswith(inventory.KIND_PREFIX):
            return [inventory.KIND_PREFIX + name for name in engine.find().clusters()]
        return inventory.find(ctx.params.get("inventory")).names
    except LabError:
        return []


def _exercise_ids(ctx: typer.Context) -> list[str]:
    try:
        return course_of(ctx.params.get("inventory"))[1].ids
    except LabError:
        return []


ExerciseId = Annotated[str, typer.Argument(metavar="ID", show_default=False, autocompletion=_exercise_ids)]
ExerciseIds = Annotated[list[str] | None, typer.Argument(metavar="[ID]...", autocompletion=_exercise_ids)]
Output = Annotated[
    OutputFormat,
    typer.Option("--output", "-o", help="The output format. With json, stdout holds a single JSON document."),
]
On = Annotated[
    str | None,
    typer.Option(
        "--on",
        metavar="TARGET",
        autocompletion=target_names,
        help=ON_HELP,
    ),
]
KubeVersion = Annotated[
    str | None,
    typer.Option(
        "--kube-version",
        metavar="RELEASE",
        help="The Kubernetes release for sim, local, kind or input files. Default: that of the files, or else 1.34.",
    ),
]
Binaries = Annotated[
    Path | None,
    typer.Option(
        "--binaries",
        metavar="DIR",
        help="A folder with your own etcd and Kubernetes binaries, of any release, for the local cluster to run.",
    ),
]
InventoryFile = Annotated[
    Path | None,
    typer.Option(
        "--inventory",
        envvar="LABCTL_INVENTORY",
        metavar="FILE",
        help="The file that lists your clusters and their SSH hosts. Default: ./inventory.yaml.",
    ),
]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask before changing a cluster of your own.")]
Seed = Annotated[
    int,
    typer.Option(
        "--seed", min=0, help="The seed for random choices, such as breaking ties between nodes up to Kubernetes 1.34."
    ),
]


def course_of(inventory_file: Path | None) -> tuple["Inventory", "Catalog"]:
    """Return the inventory, and a catalog of the built-in exercises and the exercises beside the inventory."""
    from labctl.course.catalog import Catalog
    from labctl.targets import inventory

    found = inventory.find(inventory_file)
    return found, Catalog(found.folder)


@contextmanager
def opened(
    on: str | None,
    inventory_file: Path | None,
    kube_version: str | None,
    progress: "Progress",
    *,
    read_only: bool = False,
    seed: int = 0,
    binaries: Path | None = None,
    report: bool = True,
    create: bool = True,
) -> Iterator["Target"]:
    """Connect to the cluster that --on names, for the length of the block.

    With `read_only`, connecting stores no file and starts no process. With `report`, the user is told at the end if
    the scheduler is down and, unless `read_only` is set, which changes remain.
    """
    from labctl.surgery import final_report
    from labctl.targets import inventory
    from labctl.targets.connect import connect

    with (
        closing(
            connect(
                inventory.find(inventory_file),
                on,
                kube_version,
                progress,
                read_only=read_only,
                seed=seed,
                binaries=binaries,
                create=create,
            )
        ) as target,
        final_report.at_exit(target, progress, with_changes=not read_only) if report else nullcontext(),
    ):
        yield target


def confirm(target: "Target", action: str, yes: bool, outage: str = "") -> None:
    """Ask the user before changing a cluster, unless labctl made it, or --yes was given."""
    from labctl.targets.base import made_by_labctl

    if not (yes or made_by_labctl(target)):
        ask(f"{action} on {target.name} ({', '.join(host.name for host in target.hosts)})", outage)


def confirm_exercise_change(target: "Target", action: str, yes: bool) -> None:
    """Ask as `confirm` does before an action that starts or undoes an exercise, and name the outages it can cause."""
    from labctl.surgery import status
    from labctl.targets.base import made_by_labctl

    if not (yes or made_by_labctl(target)):
        confirm(target, action, yes, API_RESTART if status.has_changed_apiserver(target) else SCHEDULER_RESTART)


def ask(what: str, outage: str = "") -> None:
    """Ask the user to confirm an action, and raise InputError if they decline or there is no terminal."""
    what = f"{what}. {outage}" if outage else f"{what}."
    if not sys.stdin.isatty():
        raise InputError(f"There is no terminal to ask on. Pass --yes to {what}")
    try:
        agreed = typer.confirm(f"About to {what} Go on?", err=True)
    except typer.Abort:
        raise KeyboardInterrupt from None
    if not agreed:
        raise InputError("Nothing was changed.")
