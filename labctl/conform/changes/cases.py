"""A change to a cluster, where it led on a real control plane, and the recordings that keep both."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

from msgspec import Meta, Struct

from labctl.common.formats import StoredFormat
from labctl.conform.cases import lines_of
from labctl.kube.objects.kinds import Object

FORMAT = StoredFormat("recording of changes", 2)


class ChangeCase(Struct, frozen=True, rename="camel", omit_defaults=True):
    """Objects are as a user would write them. `drain` and `lose` are as `simulate` takes them."""

    name: Annotated[str, Meta(pattern=r"^\w[\w.-]*$")]  # it names the files of a disagreement
    kube_version: str
    history: list[list[Object]]  # applied in turn, with rest after each, to make the cluster
    files: list[Object] = []
    drain: list[str] = []
    lose: list[str] = []


class Pace(StrEnum):
    """How the stand-in kubelet times its work. A real one could do any of these."""

    STEADY = "steady"  # pods start once the control plane is idle, and deleted ones take their whole grace period
    HASTY = "hasty"  # pods start and end at once
    ERRATIC = "erratic"  # one pod at a time, in any order


class Counts(Struct, frozen=True):
    """The pods of one workload, or a bare pod."""

    running: int = 0
    updated: int = 0
    pending: int = 0
    undrained: int = 0  # still on a node that was to be drained


Rest = dict[str, Counts]  # by kind/namespace/name


class RealRun(Struct, frozen=True):
    pace: Pace
    rest: Rest
    pods: dict[str, str | None]  # each pod's node, for whoever looks into a disagreement


class ChangeRecording(Struct, frozen=True):
    version: int
    change: ChangeCase
    before: list[Object]  # the cluster at rest, as the API gave it
    runs: list[RealRun]  # each starts from `before`

    def __post_init__(self) -> None:
        if not self.runs:
            raise ValueError("it has no run")

    @property
    def all_at_once(self) -> bool:
        """Whether nodes were drained or lost straight after the files were applied. Format 2 waits in between."""
        return self.version == 1


def holds_changes(path: Path) -> bool:
    """Or else it is a recording of decisions."""
    return any(b'"change":' in line for line in lines_of(path)[:1])


def read(path: Path) -> list[ChangeRecording]:
    return [FORMAT.decode(line, ChangeRecording, path) for line in lines_of(path)]
