"""What the user asked of a run, and how an exercise declines one."""

from pathlib import Path

from msgspec import Struct

from labctl.common.errors import LabError
from labctl.kube.objects.kinds import Object


class RunSettings(Struct, frozen=True):
    folder: Path = Path()  # holds the user's own exercises/, topologies/ and plugins/
    topology: str | None = None  # in place of the exercise's own
    source: Path | None = None  # for reading steps
    seed: int = 0
    keep: bool = False  # leave even what would be in others' way
    learning: bool = False  # the seed also picks the exercise's numbers
    by_hand: bool = False  # the learner does the steps

    def nodes_of(self, name: str) -> list[Object]:
        from labctl.targets.fakes import topology

        return topology.load(name, [self.folder / "topologies"]).nodes()


class Skip(LabError):
    """The target lacks something that the exercise needs. The message is the reason."""
