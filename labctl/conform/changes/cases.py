"""The format of recordings: a change to a cluster, and its outcomes on a real control plane."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

from msgspec import Meta, Struct

from labctl.common.formats import StoredFormat
from labctl.conform.cases import lines_of
from labctl.kube.objects.kinds import Object

FORMAT = StoredFormat("recording of changes", 3)


class Action(StrEnum):
    """Something other than `kubectl apply` that happens to a workload while its cluster is built."""

    RESTART = "restart"  # kubectl rollout restart
    UNDO = "undo"  # kubectl rollout undo
    FINISH = "finish"  # its running pods succeed
    CRASH = "crash"  # one of its pods keeps running, but is not Ready
    HANG = "hang"  # one of its pods is in phase Pending, as if its image could not be pulled


class PastEvent(Struct, frozen=True):
    """An action, and the workload that it happens to."""

    action: Action
    kind: str
    name: str


class ChangeCase(Struct, frozen=True, rename="camel", omit_defaults=True):
    """A cluster and one change to it.

    Objects are as a user would write them, and `drain`, `lose` and `unreachable` are those options of `simulate`.
    """

    name: Annotated[str, Meta(pattern=r"^\w[\w.-]*$")]  # used in the file names of a saved disagreement
    kube_version: str
    history: list[list[Object]]  # the sets of objects that build the cluster, which settles after each set
    files: list[Object] = []
    drain: list[str] = []
    lose: list[str] = []
    helm: int = 0  # the major version of the Helm that applies the workloads, or 0 if kubectl does
    unreachable: list[str] = []
    past: list[PastEvent] = []  # what happens after `history`, and before the change


class Pace(StrEnum):
    """When the fake kubelet starts and ends pods. A real kubelet could behave in any of these ways."""

    STEADY = "steady"  # pods start once the control plane is idle, and deleted ones take their whole grace period
    HASTY = "hasty"  # pods start and end at once
    ERRATIC = "erratic"  # one pod at a time, in any order


class Counts(Struct, frozen=True):
    """The pod counts of one workload, or of one pod that has no controller."""

    running: int = 0
    updated: int = 0
    pending: int = 0
    undrained: int = 0  # still on a node that was to be drained
    stalled: int = 0  # on a node that is unreachable, or waiting there for a volume. These are not `running`


Rest = dict[str, Counts]  # by kind/namespace/name
PLACED = "newly placed pods"  # from format 3, a key for all the pods that got their node during the change


class RealRun(Struct, frozen=True):
    """The outcome of one run of a change on a real control plane."""

    pace: Pace
    rest: Rest
    pods: dict[str, str | None]  # each pod's node, to help in debugging a disagreement


class ChangeRecording(Struct, frozen=True):
    """A change, the real cluster before it, and the outcome of each real run."""

    version: int
    change: ChangeCase
    before: list[Object]  # the settled cluster before the change, as the API returned it
    runs: list[RealRun]  # each starts from `before`

    def __post_init__(self) -> None:
        if not self.runs:
            raise ValueError("it has no run")

    @property
    def all_at_once(self) -> bool:
        """Whether nodes were drained or lost straight after the files were applied. Format 2 waits in between."""
        return self.version == 1

    @property
    def counts_placed(self) -> bool:
        return self.version >= 3

    @property
    def attaches_volumes(self) -> bool:
        """Whether the attach-detach controller ran."""
        return self.version >= 3


def holds_changes(path: Path) -> bool:
    """Whether a file is a recording of changes, and not one of scheduling decisions."""
    return any(b'"change":' in line for line in lines_of(path)[:1])


def read(path: Path) -> list[ChangeRecording]:
    return [FORMAT.decode(line, ChangeRecording, path) for line in lines_of(path)]
