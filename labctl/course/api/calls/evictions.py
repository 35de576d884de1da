"""Changes whose outcome takes time: evictions, rollouts, the binding of a claim, and waking a refused pod."""

from typing import NamedTuple

from labctl.common.errors import ApiError, NotModelled
from labctl.course.api import manual_commands, workloads
from labctl.course.api.calls.objects import ObjectCalls
from labctl.course.api.nodes import Node
from labctl.kube.objects.kinds import Object
from labctl.targets.fake_nodes import condition

PATIENCE = 60  # seconds, after which what there is gets recorded
PERIOD = 0.25  # seconds between the pods that `keep_waking` deletes


class RolloutState(NamedTuple):
    """A Deployment's pods at rest."""

    running: int
    updated: int
    pending: int


class DisruptingCalls(ObjectCalls):
    def evict(self, pod: Object) -> str | None:
        """Ask the Eviction API for a pod of the exercise's, as a drain does. Gives its refusal, if any."""
        self._require_own(pod)
        _, name, namespace = workloads.address(pod)
        namespace = namespace or workloads.NAMESPACE
        self._wait_for("the budgets to count their pods", lambda: self._budgets_are_current(namespace), PATIENCE)
        self._narrator.step(f"Evict {name}", lambda: manual_commands.evict(name, namespace))
        try:
            self._target.api.evict(name, namespace)
        except ApiError as error:
            if error.status != 429:
                raise
            return str(error)
        self._wait_for(f"{name} to go", lambda: not self.get(pod), PATIENCE)
        return None

    def roll(self, label: str, deployment: Object, patch: Object) -> RolloutState:
        """Patch a Deployment, and wait until it rests. `facts` gets that, and the model's prediction beside it."""
        self._wait_for("its pods to be Ready", lambda: self._rollout(deployment) is not None, PATIENCE)
        predicted = self._predicted_rollout(deployment, patch)
        self.patch(deployment, patch)

        def rests() -> bool:
            now = self._rollout(deployment)
            return now is not None and predicted in (None, now)

        self._wait_for("the rollout", rests, PATIENCE)
        self._target.clock.sleep(1)  # a pause between two steps of a rollout is no rest
        self._wait_for("the rollout", lambda: self._rollout(deployment) is not None, PATIENCE)
        seen = self._rollout(deployment) or RolloutState(0, 0, 0)
        self.record.facts[label] = {"seen": list(seen), "predicted": predicted and list(predicted)}
        self._narrator.outcome(f"{label}: {seen.running} running, {seen.updated} of them new, {seen.pending} pending")
        return seen

    def volume_of(self, claim: Object, seconds: float = PATIENCE) -> str | None:
        """The volume that a claim is bound to, if it is within that time."""

        def bound() -> str | None:
            found = self.get(claim)
            return found["spec"].get("volumeName") if found.get("status", {}).get("phase") == "Bound" else None

        self._wait_for(f"{claim['metadata']['name']} to be bound", bound, seconds)
        return bound()

    def keep_waking(self, node: Node, seconds: float) -> None:
        """Put a pod on the node and delete it, over and over. Each time wakes the pods that lack room."""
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

    def _budgets_are_current(self, namespace: str) -> bool:
        """The Eviction API goes by a budget's status, which lags behind its pods."""
        pods = [pod for pod in self._target.api.list("Pod", namespace) if _stays(pod) and pod["spec"].get("nodeName")]
        for budget in self._target.api.list("PodDisruptionBudget", namespace):
            wanted, status = budget["spec"].get("selector", {}).get("matchLabels", {}).items(), budget.get("status", {})
            covered = sum(wanted <= pod["metadata"].get("labels", {}).items() for pod in pods)
            if not status.get("observedGeneration") or status.get("currentHealthy") != covered:
                return False
        return True

    def _predicted_rollout(self, deployment: Object, patch: Object) -> RolloutState | None:
        from labctl.analysis.prediction import after_patch

        try:
            found = after_patch(self.model.snapshot(), self.get(deployment), patch, self._settings.seed)
        except NotModelled:
            return None
        return RolloutState(found.running, found.updated, found.pending)

    def _rollout(self, deployment: Object) -> RolloutState | None:
        """None while the controller is behind, or a pod is on its way in or out."""
        from labctl.cluster.controllers.deployment import has_template

        api, stored = self._target.api, self.get(deployment)
        sets = [
            each for each in api.list("ReplicaSet", workloads.NAMESPACE) if _owner(each) == stored["metadata"]["uid"]
        ]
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
