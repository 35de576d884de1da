"""`Lab`'s methods that wait for a slow outcome: evictions, rollouts, volume binding and retries of Pending pods."""

from typing import NamedTuple

from labctl.common.errors import ApiError, NotModelled
from labctl.course.api import manual_commands, workloads
from labctl.course.api.calls.objects import ObjectCalls
from labctl.course.api.nodes import Node
from labctl.kube.objects.kinds import Object
from labctl.targets.base import Api
from labctl.targets.fake_nodes import condition

TIMEOUT = 60  # seconds to wait for an outcome before recording the current state instead
PERIOD = 0.25  # seconds between the pods that `keep_waking` deletes


class RolloutState(NamedTuple):
    """How many of a Deployment's pods are running, running the new template, and Pending, once it has settled."""

    running: int
    updated: int
    pending: int


class EvictionCalls(ObjectCalls):
    def evict(self, pod: Object) -> str | None:
        """Evict one of the exercise's pods through the Eviction API. Return the message if a budget forbids it."""
        self._require_own(pod)
        _, name, namespace = workloads.address(pod)
        namespace = namespace or workloads.NAMESPACE
        self._wait_for(
            "the budgets to count their pods", lambda: budgets_are_current(self._target.api, namespace), TIMEOUT
        )
        self._narrator.step(f"Evict {name}", lambda: manual_commands.evict(name, namespace))
        try:
            self._target.api.evict(name, namespace)
        except ApiError as error:
            if error.status != 429:
                raise
            return str(error)
        self._wait_for(f"{name} to be deleted", lambda: not self.get(pod), TIMEOUT)
        return None

    def roll(self, label: str, deployment: Object, patch: Object) -> RolloutState:
        """Patch a Deployment, and wait until the rollout finishes or gets stuck.

        The final state and the predicted state are kept in the record's `facts` under `label`.
        """
        self._wait_for("its pods to be Ready", lambda: self._rollout(deployment) is not None, TIMEOUT)
        predicted = self._predicted_rollout(deployment, patch)
        self.patch(deployment, patch)

        def rests() -> bool:
            now = self._rollout(deployment)
            return now is not None and predicted in (None, now)

        self._wait_for("the rollout", rests, TIMEOUT)
        self._target.clock.sleep(1)  # The rollout may only have paused between two steps, so look again.
        self._wait_for("the rollout", lambda: self._rollout(deployment) is not None, TIMEOUT)
        seen = self._rollout(deployment) or RolloutState(0, 0, 0)
        self.record.facts[label] = {"seen": list(seen), "predicted": predicted and list(predicted)}
        self._narrator.outcome(f"{label}: {seen.running} running, {seen.updated} of them new, {seen.pending} pending")
        return seen

    def volume_of(self, claim: Object, seconds: float = TIMEOUT) -> str | None:
        """Return the name of the volume that a claim is bound to, or None if it is not bound within `seconds`."""

        def bound() -> str | None:
            found = self.get(claim)
            return found["spec"].get("volumeName") if found.get("status", {}).get("phase") == "Bound" else None

        self._wait_for(f"{claim['metadata']['name']} to be bound", bound, seconds)
        return bound()

    def keep_waking(self, node: Node, seconds: float) -> None:
        """Repeatedly create and delete a pod on the node. Each deletion requeues the pods that lack resources."""
        [passer] = self._claimed([workloads.pod("passer-by", nodeName=node.name)])
        text = f"For {seconds:g} s, create and delete a pod on {node.name}"
        self._narrator.step(
            text, lambda: f"{manual_commands.create([passer])}\n{manual_commands.on_objects('delete', [passer])}"
        )
        clock, end = self._target.clock, self._target.clock.now() + seconds
        with self._narrator.waiting("the attempts"):
            while clock.now() < end:
                self._session.create(passer)
                self._session.delete(*workloads.address(passer))
                clock.sleep(PERIOD)

    def _predicted_rollout(self, deployment: Object, patch: Object) -> RolloutState | None:
        from labctl.analysis.prediction import after_patch

        try:
            found = after_patch(self.model.snapshot(), self.get(deployment), patch, self._settings.seed)
        except NotModelled:
            return None
        return RolloutState(found.running, found.updated, found.pending)

    def _rollout(self, deployment: Object) -> RolloutState | None:
        return rollout_state(self._target.api, self.get(deployment))


def budgets_are_current(api: Api, namespace: str) -> bool:
    """Whether every budget's status has caught up with its pods. The Eviction API decides by that status."""
    pods = [pod for pod in api.list("Pod", namespace) if _stays(pod) and pod["spec"].get("nodeName")]
    for budget in api.list("PodDisruptionBudget", namespace):
        selector, status = budget.get("spec", {}).get("selector", {}), budget.get("status", {})
        wanted = selector.get("matchLabels", {}).items()
        covered = sum(wanted <= pod["metadata"].get("labels", {}).items() for pod in pods)
        if (
            status.get("observedGeneration") != budget["metadata"]["generation"]
            or status.get("currentHealthy") != covered
        ):
            return False
    return True


def rollout_state(api: Api, stored: Object) -> RolloutState | None:
    """Return the Deployment's state, or None while its controller is behind or a pod is starting or terminating."""
    from labctl.cluster.controllers.deployment import has_template

    sets = [each for each in api.list("ReplicaSet", workloads.NAMESPACE) if _owner(each) == stored["metadata"]["uid"]]
    new = {each["metadata"]["uid"] for each in sets if has_template(each, stored)}
    owners = {each["metadata"]["uid"] for each in sets}
    pods = [pod for pod in api.list("Pod", workloads.NAMESPACE) if _owner(pod) in owners]
    running = [pod for pod in pods if condition(pod, "Ready").get("status") == "True"]
    refused = [pod for pod in pods if condition(pod, "PodScheduled").get("status") == "False"]
    current = stored.get("status", {}).get("observedGeneration") == stored["metadata"]["generation"]
    wanted = sum(each["spec"]["replicas"] for each in sets)
    if not (current and all(map(_stays, pods)) and len(running) + len(refused) == len(pods) == wanted):
        return None
    return RolloutState(len(running), sum(_owner(pod) in new for pod in running), len(refused))


def _owner(obj: Object) -> str | None:
    return next((owner["uid"] for owner in obj["metadata"].get("ownerReferences") or ()), None)


def _stays(pod: Object) -> bool:
    return not pod["metadata"].get("deletionTimestamp")
