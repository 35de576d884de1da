"""Options that several commands share, and what they lead to."""

import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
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


class OutputFormat(StrEnum):
    text = "text"
    json = "json"


def target_names(ctx: typer.Context) -> list[str]:
    from labctl.targets import inventory

    try:
        return ["sim", "local", *inventory.find(ctx.params.get("inventory")).clusters]
    except LabError:
        return []


def _exercise_ids(ctx: typer.Context) -> list[str]:
    try:
        return course_of(ctx.params.get("inventory"))[1].ids
    except LabError:
        return []


ExerciseId = Annotated[str, typer.Argument(metavar="ID", show_default=False, autocompletion=_exercise_ids)]
ExerciseIds = Annotated[list[str] | None, typer.Argument(metavar="[ID]...", autocompletion=_exercise_ids)]
Output = Annotated[OutputFormat, typer.Option("--output", "-o", help="With json, stdout is one document.")]
On = Annotated[
    str | None,
    typer.Option(
        "--on", metavar="TARGET", help="sim, local, or a cluster in the inventory.", autocompletion=target_names
    ),
]
KubeVersion = Annotated[
    str | None,
    typer.Option(
        "--kube-version", metavar="RELEASE", help="For sim, local and files. Default: the files' own, or 1.34."
    ),
]
Binaries = Annotated[
    Path | None,
    typer.Option("--binaries", metavar="DIR", help="Your own etcd and Kubernetes programs, of any release, for local."),
]
InventoryFile = Annotated[
    Path | None,
    typer.Option("--inventory", envvar="LABCTL_INVENTORY", metavar="FILE", help="Default: ./inventory.yaml."),
]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Change a cluster over SSH without asking.")]
Seed = Annotated[int, typer.Option("--seed", min=0, help="Seeds the random choices, such as ties up to 1.34.")]


def course_of(inventory_file: Path | None) -> tuple["Inventory", "Catalog"]:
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
) -> Iterator["Target"]:
    """The target that the user named. With `read_only`, opening it stores and starts nothing."""
    from labctl.targets import inventory
    from labctl.targets.connect import connect

    with closing(
        connect(
            inventory.find(inventory_file),
            on,
            kube_version,
            progress,
            read_only=read_only,
            seed=seed,
            binaries=binaries,
        )
    ) as target:
        yield target


def confirm(target: "Target", action: str, yes: bool) -> None:
    """Ask before changing a cluster that is not labctl's own."""
    if not (yes or target.disposable):
        ask(f"{action} on {target.name} ({', '.join(host.name for host in target.hosts)})")


def ask(what: str) -> None:
    if not sys.stdin.isatty():
        raise InputError(f"There is no terminal to ask on. Pass --yes to {what}.")
    try:
        agreed = typer.confirm(f"About to {what}. Go on?", err=True)
    except typer.Abort:
        raise KeyboardInterrupt from None
    if not agreed:
        raise InputError("Nothing was changed.")
