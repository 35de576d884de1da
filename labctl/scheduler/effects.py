"""What the scheduler asks its caller to do."""

from msgspec import Struct

from labctl.kube.objects.kinds import Object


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


class PatchObject(Struct, frozen=True):
    """Apply a JSON merge patch to an object other than a pod or a node, as a PreBind plugin does to claim it.

    Whoever applies the effect must skip it if the object no longer exists, or if `applies_to` says so.
    """

    kind: str
    key: str  # NAMESPACE/NAME, or NAME for a cluster-scoped object
    patch: Object
    uid: str = ""  # if given, an object that was created again under the same name is not patched
    unless_set: tuple[str, ...] = ()  # the path of a field. If that field has a value, the object is not patched

    def applies_to(self, current: Object) -> bool:
        """Whether the object, as it is now, still meets the preconditions `uid` and `unless_set`."""
        if self.uid and current["metadata"].get("uid") != self.uid:
            return False
        value = current
        for name in self.unless_set:
            value = value.get(name) or {}
        return not (self.unless_set and value)


Effect = Attempt | Evict | Nominate | PatchObject
