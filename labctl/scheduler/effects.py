"""What the scheduler asks its caller to do."""

from msgspec import Struct

from labctl.kube.objects.storage import BindVolume


class Attempt(Struct, frozen=True, gc=False):
    """The end of one attempt. With a node, bind the pod. Without, `message` is its FailedScheduling text."""

    pod: str
    node: str | None
    message: str | None
    evaluated: int
    feasible: int
    scheduler_name: str
    nominated: str | None = None  # the pod's nominatedNodeName from now on
    victims: tuple[str, ...] = ()  # each has had its Evict
    error: bool = False  # the reason is SchedulerError, rather than Unschedulable
    fault: str | None = None  # the user's plugin that failed
    not_modelled: str | None = None  # the cause. Such a pod is not tried again


class Evict(Struct, frozen=True, gc=False):
    """Delete a victim of preemption."""

    pod: str
    node: str
    preemptor: str


class Nominate(Struct, frozen=True, gc=False):
    """Set a pod's nominatedNodeName, or clear it."""

    pod: str
    node: str


Effect = Attempt | Evict | Nominate | BindVolume
