"""Waiting for the scheduler to place pods, and recording the result beside the simulator's prediction."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from labctl.analysis.inputs.snapshot import Snapshot
from labctl.analysis.prediction import predict, replay
from labctl.common.errors import NotModelled, TargetError
from labctl.common.progress import Progress
from labctl.course.api.workloads import NAMESPACE
from labctl.course.records.record import Placement, Prediction, SeenPod
from labctl.kube.objects.kinds import Object, key
from labctl.scheduler.cycle.sampling import FEWEST_NODES
from labctl.surgery.managed_labels import is_ours
from labctl.surgery.objects import NO_ACCOUNT
from labctl.targets.base import Target, scheduler_log, wait

TIMEOUT = 120
RETRY_TIMEOUT = 25  # seconds to wait for a Pending pod that is predicted to fit; over two maximum back-offs
NEW_NAMESPACE = 2  # seconds for which pod creation may fail while a new namespace or its quota gets ready

_LOGGED = re.compile(rf'"(Successfully bound pod to node|Attempting to schedule pod)" pod="{NAMESPACE}/([^"]+)"(.*)')


class Watch:
    """Predicts where the pods of some Pods and Deployments will go, and then records where they went.

    Create it before the pods exist, from a snapshot that does not have them.
    """

    def __init__(self, before: Snapshot, objects: Sequence[Object], seed: int, plugins: Mapping[str, type]) -> None:
        self._before, self._objects, self._plugins = before, objects, plugins
        self.prediction: Prediction | None = None
        self._unmodelled: str | None = None
        try:
            self.prediction = _predict(before, objects, seed, plugins)
        except NotModelled as error:
            self._unmodelled = error.cause

    def outcome(self, target: Target, progress: Progress, *, logged: bool) -> Placement:
        """Wait until each pod is bound or unschedulable, and return the result. `logged` also reads the log."""
        started = target.clock.now()

        def answered() -> list[Object] | None:
            waited = target.clock.now() - started
            pods = self._answered(target, patient=waited < RETRY_TIMEOUT)
            if pods is None and waited > NEW_NAMESPACE:
                self._check_controllers(target)
            return pods

        pods = wait(target.clock, progress, "the scheduler to decide", answered, TIMEOUT)
        for message in (_refusal(pod) or "" for pod in pods):
            if message.startswith("not modelled: "):  # only a simulated scheduler says so
                raise NotModelled(message.removeprefix("not modelled: "))
        victims = self._victims(target)
        seen = {_name(pod): SeenPod(_name(pod), _node(pod), _refusal(pod)) for pod in pods}
        if logged:
            _read_log(seen, scheduler_log(target))
        if self.prediction and not self.prediction.sampled:
            controllers = [obj for obj in target.api.list("ReplicaSet", NAMESPACE) if made_by(self._objects, obj)]
            objects = [obj for obj in self._before.objects if not (_in_lab(obj) and _name(obj) in victims)]
            objects += _claims_made_for(pods, target)
            bindings = [(pod, node) for pod in pods if (node := _node(pod))]
            steps = replay(replace(self._before, objects=objects + controllers), bindings, self._plugins).steps
            best = {step.pod.rpartition("/")[2]: step.best for step in steps}
            seen = {name: replace(seen[name], best=best.get(name, [])) for name in best | seen}
        return Placement(list(seen.values()), victims, self.prediction, self._unmodelled)

    def _answered(self, target: Target, *, patient: bool) -> list[Object] | None:
        """Return the pods in the order of their binding, or None while the scheduler has yet to decide on any.

        With `patient`, also return None while fewer pods are bound than were predicted or nominated.
        """
        pods = [pod for pod in target.api.list("Pod", NAMESPACE) if made_by(self._objects, pod) and _stays(pod)]
        wanted = sum(obj["spec"].get("replicas", 1) for obj in self._objects)
        if len(pods) < wanted or not all(_node(pod) or _refusal(pod) for pod in pods):
            return None
        bound_at = {
            event["involvedObject"].get("uid"): event.get("eventTime") or event["firstTimestamp"]
            for event in target.api.list("Event", NAMESPACE)
            if event.get("reason") == "Scheduled"
        }
        announced = sum(pod["metadata"]["uid"] in bound_at for pod in pods if _node(pod))
        predicted = sum(self.prediction.counts.values()) if self.prediction else 0
        coming = sum(bool(_node(pod) or pod["status"].get("nominatedNodeName")) for pod in pods)
        if patient and announced < max(predicted, coming):
            return None
        return sorted(pods, key=lambda pod: (not _node(pod), bound_at.get(pod["metadata"]["uid"], "")))

    def _check_controllers(self, target: Target) -> None:
        """Raise if a ReplicaSet cannot create its pods. Such pods never reach the scheduler, so waiting is useless."""
        for found in target.api.list("ReplicaSet", NAMESPACE):
            for condition in found.get("status", {}).get("conditions") or []:
                failed = (condition["type"], condition["status"]) == ("ReplicaFailure", "True")
                if failed and made_by(self._objects, found) and NO_ACCOUNT not in condition["message"]:
                    raise TargetError(f"ReplicaSet {key(found)} cannot create its pods: {condition['message']}")

    def _victims(self, target: Target) -> list[str]:
        """Return the names of the exercise's earlier pods that are now gone or terminating."""
        before = {_name(obj) for obj in self._before.objects if _in_lab(obj) and is_ours(obj) and _stays(obj)}
        return (
            sorted(before - {_name(pod) for pod in target.api.list("Pod", NAMESPACE) if _stays(pod)}) if before else []
        )


def made_by(objects: Sequence[Object], found: Object) -> bool:
    """Whether a Pod or ReplicaSet that was found in the cluster came from one of these Pods or Deployments."""
    if found["metadata"].get("namespace") != NAMESPACE or not is_ours(found):
        return False
    labels = found["metadata"].get("labels", {}).items()
    return any(
        obj["spec"]["selector"]["matchLabels"].items() <= labels and bool(found["metadata"].get("ownerReferences"))
        if obj["kind"] == "Deployment"
        else (found["kind"], _name(found)) == ("Pod", _name(obj))
        for obj in objects
    )


def _claims_made_for(pods: Sequence[Object], target: Target) -> list[Object]:
    """Return the ResourceClaims that were made from the pods' templates, as they were before any was allocated."""
    owners = {pod["metadata"]["uid"] for pod in pods if pod["spec"].get("resourceClaims")}
    return [
        claim | {"status": {}}
        for claim in (target.api.list("ResourceClaim", NAMESPACE) if owners else [])
        if any(owner["uid"] in owners for owner in claim["metadata"].get("ownerReferences") or [])
    ]


def _predict(before: Snapshot, objects: Sequence[Object], seed: int, plugins: Mapping[str, type]) -> Prediction:
    attempts = predict(before, objects, seed, plugins)
    last = {attempt.pod: attempt for attempt in attempts}.values()
    nodes = sum(obj["kind"] == "Node" for obj in before.objects)
    return Prediction(
        counts=dict(sorted(Counter(attempt.node for attempt in last if attempt.node).items())),
        messages=sorted({attempt.message or "" for attempt in last if not attempt.node}),
        victims=sorted(victim.rpartition("/")[2] for attempt in attempts for victim in attempt.victims),
        feasible=[attempt.feasible for attempt in last if attempt.node],
        sampled=any(attempt.feasible >= FEWEST_NODES and attempt.evaluated < nodes for attempt in last),
    )


def _read_log(pods: Mapping[str, SeenPod], log: str) -> None:
    """Fill in each pod's attempts and its evaluated and feasible node counts from the scheduler's log."""
    for what, name, rest in _LOGGED.findall(log):
        if name in pods and what.startswith("Attempting"):
            pods[name].attempts += 1
        elif name in pods and (counts := re.search(r"evaluatedNodes=(\d+) feasibleNodes=(\d+)", rest)):
            pods[name].evaluated, pods[name].feasible = map(int, counts.groups())


def _name(obj: Object) -> str:
    return str(obj["metadata"]["name"])


def _in_lab(obj: Object) -> bool:
    return (obj["kind"], obj["metadata"].get("namespace")) == ("Pod", NAMESPACE)


def _stays(pod: Object) -> bool:
    return not pod["metadata"].get("deletionTimestamp")


def _node(pod: Object) -> str | None:
    return pod["spec"].get("nodeName") or None


def _refusal(pod: Object) -> str | None:
    conditions = pod.get("status", {}).get("conditions") or []
    refusals = (c.get("message") for c in conditions if c["type"] == "PodScheduled" and c["status"] == "False")
    return next(refusals, None)
