"""The options of an exercise run, and the exception that skips an exercise."""

from pathlib import Path

from msgspec import Struct

from labctl.common.errors import LabError
from labctl.kube.objects.kinds import Object


class RunSettings(Struct, frozen=True):
    """The user's options for running an exercise."""

    folder: Path = Path()  # holds the user's own exercises/, topologies/ and plugins/
    topology: str | None = None  # overrides the exercise's TOPOLOGY
    source: Path | None = None  # a Kubernetes source tree for `lab.read` to cite
    seed: int = 0
    seed_chosen: bool = False  # whether the learner gave --seed
    keep: bool = False  # after the run, keep even the changes that could affect others' pods, such as taints
    learning: bool = False  # whether this is `labctl learn`, where the seed also picks the exercise's numbers
    by_hand: bool = False  # the learner does the steps

    def nodes_of(self, name: str) -> list[Object]:
        """Return the Node objects of the named topology, followed by the objects for their devices."""
        from labctl.targets.fakes import topology

        return topology.load(name, [self.folder / "topologies"]).objects()


class Skip(LabError):
    """The target lacks something that the exercise needs. The message is the reason."""
