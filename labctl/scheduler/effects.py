"""The effects that the scheduler yields: changes to the cluster, which its caller must apply."""

from typing import Any

from msgspec import Struct

from labctl.kube.objects.kinds import Object


class Attempt(Struct, frozen=True, gc=False):
    """The result of one attempt to schedule a pod.

    If `node` is set, the caller binds the pod to that node. Otherwise `message` is the text of the pod's
    FailedScheduling event. `evaluated` and `feasible` are numbers of nodes.
    """

    pod: str
    node: str | None
    message: str | None
    evaluated: int
    feasible: int
    scheduler_name: str
    nominated: str | None = None  # the pod's nominatedNodeName from now on
    victims: tuple[str, ...] = ()  # the preempted pods. An Evict effect has already been yielded for each
    error: bool = False  # whether the PodScheduled reason is SchedulerError rather than Unschedulable
    fault: str | None = None  # the name of the user's plugin that failed, if one did
    not_modelled: str | None = None  # what the simulator does not model about the pod. If set, the pod is not retried


class Evict(Struct, frozen=True, gc=False):
    """Delete a victim of preemption."""

    pod: str
    node: str
    preemptor: str


class Nominate(Struct, frozen=True, gc=False):
    """Set a pod's nominatedNodeName, or clear it if `node` is empty."""

    pod: str
    node: str


class PatchObject(Struct, frozen=True):
    """Apply a JSON merge patch to an object other than a pod or a node, such as a PersistentVolume.

    The caller must skip the patch if the object no longer exists, or if `applies_to` returns False.
    """

    kind: str
    key: str  # NAMESPACE/NAME, or NAME for a cluster-scoped object
    patch: Object
    uid: str = ""  # if given, an object that was created again under the same name is not patched
    unless_set: tuple[str, ...] = ()  # the path of a field. If that field has a value, the object is not patched
    additions: dict[tuple[str, str], Any] = {}  # by the path of a list, an item to append to it unless it is there
    removals: dict[tuple[str, str], Any] = {}  # by the path of a list, an item to remove from it

    def for_object(self, current: Object) -> Object:
        """Return the merge patch for the object as it is now, with the `additions` and `removals`."""
        patch = self.patch
        for (part, name), item in self.additions.items():
            if item not in (items := (current.get(part) or {}).get(name) or []):
                patch = patch | {part: patch.get(part, {}) | {name: [*items, item]}}
        for (part, name), item in self.removals.items():
            if item in (items := (current.get(part) or {}).get(name) or []):
                patch = patch | {part: patch.get(part, {}) | {name: [each for each in items if each != item] or None}}
        return patch

    def applies_to(self, current: Object) -> bool:
        """Whether the object, as it is now, still meets the preconditions `uid` and `unless_set`."""
        if self.uid and current["metadata"].get("uid") != self.uid:
            return False
        value = current
        for name in self.unless_set:
            value = value.get(name) or {}
        return not (self.unless_set and value)


class CreateObject(Struct, frozen=True):
    """Create an object that a pod owns, such as the ResourceClaim for its extended resources."""

    obj: Object


ObjectWrite = PatchObject | CreateObject
Effect = Attempt | Evict | Nominate | ObjectWrite
