"""Builds a challenge's broken situation in the cluster, and applies changed manifests to it."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from labctl.common.errors import ApiError, InputError
from labctl.course.api import user_pods, workloads
from labctl.course.api.calls.evictions import budgets_are_current, rollout_state
from labctl.course.api.calls.nodes import CORDON
from labctl.course.api.challenge.state import ClusterState
from labctl.course.api.nodes import Node
from labctl.kube.objects.kinds import Object
from labctl.surgery.managed_labels import identity
from labctl.surgery.session import Session
from labctl.targets.base import Target

SETUP_TIMEOUT = 120  # seconds
WaitFor = Callable[[str, Callable[[], object], float], None]


class Situation:
    """A challenge's objects. `earlier` are created first and then updated to `objects`. `drain` is cordoned last."""

    def __init__(
        self,
        target: Target,
        session: Session,
        wait_for: WaitFor,
        objects: Sequence[Object],
        earlier: Sequence[Object],
        drain: Node | None,
    ) -> None:
        self._target, self._session, self._wait_for = target, session, wait_for
        self.objects, self._earlier, self.drain = objects, earlier, drain
        self.now = ClusterState(target)
        self.deployments = [obj for obj in objects if obj["kind"] == "Deployment"]
        self._applied: dict[str, Object] = {}
        self.nodes: dict[str, Object] = {}  # each node's settings, and each object's content, once set up
        self.contents: dict[str, Object] = {}

    def build(self, *, scheduled: bool = True) -> None:
        """Set the situation up from the start. Without `scheduled`, no scheduler is expected to answer the pods."""
        self.clear()
        self._session.redo_node_changes()
        self._cordon(False)
        for stage in filter(None, (self._earlier, self.objects)):
            self.apply(stage)
            if scheduled:
                self._wait_for("the pods to be scheduled", self.is_settled, SETUP_TIMEOUT)
        self._cordon(True)
        self.nodes = node_settings(self._target)
        self.contents = {identity(obj): content(self.now.get(obj)) for obj in self.objects}

    def clear(self) -> None:
        for obj in reversed([*self._applied.values()]):
            self._session.delete(*workloads.address(obj))
        self._applied = {}

    def track(self, objects: Iterable[Object]) -> None:
        """Remember objects that the learner created, so that `build` deletes them too."""
        self._applied |= {identity(obj): obj for obj in objects if identity(obj) not in self._applied}

    def apply(self, objects: Sequence[Object], sources: Mapping[str, object] = {}) -> None:
        """Make the cluster have exactly these objects, as `kubectl apply --prune` would.

        `sources` has the file that each object came from, for error messages.
        """
        for name in self._applied.keys() - set(map(identity, objects)):
            self._session.delete(*workloads.address(self._applied.pop(name)))
        for obj in objects:
            name, claimed = identity(obj), self._claimed(obj)
            try:
                if name not in self._applied:
                    self._session.create(claimed)
                elif patch := merge_patch(self._applied[name], claimed):
                    self._target.api.patch(*workloads.address(obj), patch)
            except ApiError as error:
                if name not in sources:
                    raise
                raise InputError(f"{sources[name]}: {error}") from None
            self._applied[name] = claimed

    def _claimed(self, obj: Object) -> Object:
        # The learner may add requests, so every workload could get in the way of other people's pods.
        return self._session.claim(obj, disruptive=obj["kind"] in ("Deployment", "Pod"))

    def is_settled(self) -> bool:
        """Whether the controllers have caught up, and every pod is either Ready or unschedulable."""
        api, claims = self._target.api, self.now.all("PersistentVolumeClaim")
        return (
            all(rollout_state(api, stored) for stored in filter(None, map(self.now.get, self.deployments)))
            and budgets_are_current(api, workloads.NAMESPACE)
            and all(claim["status"].get("phase") == "Bound" for claim in claims if claim["spec"].get("volumeName"))
        )

    def evict_all(self, seconds: float) -> str | None:
        """Evict the challenge's pods from the drained node, one at a time. Return the first refusal, if any."""
        node = self.drain and self.drain.name
        for pod in [pod for each in self.deployments for pod in self.now.pods(each) if node and pod.node == node]:
            try:
                self._target.api.evict(pod.name, workloads.NAMESPACE)
            except ApiError as error:
                if error.status != 404:
                    return f"The drain of {node} is blocked at the pod {pod.name}: {error}"
            self._wait_for(f"{pod.name} to be replaced", self.is_settled, seconds)
        return None

    def _cordon(self, cordoned: bool) -> None:
        if self.drain:
            self._session.change_node(
                self.drain.name,
                unschedulable=cordoned,
                add_taints=[CORDON] if cordoned else [],
                remove_taints=[] if cordoned else [CORDON["key"]],
                preview=lambda node: user_pods.skip_if_node_change_affects_them(self._target, node),
            )


def node_settings(target: Target) -> dict[str, Object]:
    """Return what a learner could change about each node to make a pod fit."""
    return {
        node["metadata"]["name"]: {
            "labels": node["metadata"].get("labels", {}),
            "taints": sorted(map(_taint, node["spec"].get("taints") or []), key=str),
            "cordon": bool(node["spec"].get("unschedulable")),
            "allocatable": node["status"].get("allocatable"),
        }
        for node in target.api.list("Node")
    }


def _taint(stored: Object) -> Object:
    return {name: stored[name] for name in ("key", "value", "effect") if stored.get(name)}


def content(obj: Object) -> Object:
    return {name: part for name, part in obj.items() if name not in ("metadata", "status")}


def merge_patch(before: Any, after: Any) -> Any:
    """Return the JSON merge patch that turns `before` into `after`."""
    if not (isinstance(before, dict) and isinstance(after, dict)):
        return after
    changed = [name for name in before | after if before.get(name) != after.get(name)]
    return {name: merge_patch(before.get(name), after.get(name)) for name in changed}
