"""How long each actor of the simulated cluster takes to act. These times decide who wins a race."""

from random import Random
from typing import NamedTuple


class Latency(NamedTuple):
    """The seconds that one kind of work takes on a real cluster: usually, at the least and at the most."""

    usual: float
    shortest: float
    longest: float


CONTROLLER = Latency(0.004, 0.001, 0.02)  # from a change until a controller has seen it and written its answer
KUBECTL = Latency(0.03, 0.002, 0.06)  # from one object that kubectl applies or evicts to the next
EVICTIONS = Latency(0, 0.001, 0.1)  # from the first to the last of the evictions that kubectl requests at once
SCHEDULING_CYCLE = Latency(0.001, 0.0002, 0.005)  # one attempt, and as much again for every 100 nodes that it checks
PREEMPTION = Latency(0.01, 0.002, 0.03)  # the scheduler's requests to delete the victims of one pod
POD_START = Latency(1, 0.002, 5)  # from a pod's binding until it is Ready
POD_REMOVAL = Latency(0.01, 0.002, 2)  # the longest that a kubelet takes to remove a pod whose containers have exited
POD_COLLECTION = Latency(40, 0.02, 60)  # until the pod garbage collector deletes the pods of a deleted node
PROVISIONING = Latency(1, 0.01, 5)  # from the request for a volume until the volume exists
TIME_REFUSED = Latency(3600, 0.005, 3600)  # how long a controller that is refused in a dump has been retrying
# From SIGTERM until a pod's containers exit, if the grace period allows that long. It usually does not.
SHUTDOWN = Latency(float("inf"), 0.002, 100_000)


class Latencies:
    """The latencies of one run. Seed 0 takes the usual ones, and any other seed draws them from their ranges."""

    def __init__(self, seed: int) -> None:
        self._random = Random(f"latencies {seed}") if seed else None

    def draw(self, latency: Latency) -> float:
        """Return the seconds for one actor. Each order of magnitude in the range is equally likely."""
        if self._random is None:
            return latency.usual
        return float(latency.shortest * (latency.longest / latency.shortest) ** self._random.random())


class NoLatencies(Latencies):
    """Every actor answers at once, in the order in which it was asked. Pods still use their whole grace period."""

    def __init__(self) -> None:
        super().__init__(0)

    def draw(self, latency: Latency) -> float:
        return latency.usual if latency is SHUTDOWN else 0
