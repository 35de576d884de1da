"""The view of the cluster that a challenge's rules and check receive."""

from collections import Counter
from typing import NamedTuple

import msgspec

from labctl.course.api import workloads
from labctl.course.api.nodes import MIB
from labctl.course.api.workloads import NAMESPACE
from labctl.course.records.record import SeenPod
from labctl.kube.objects import quantity, selectors
from labctl.kube.objects.kinds import Object
from labctl.targets.base import Target
from labctl.targets.fake_nodes import condition


class Requested(NamedTuple):
    """A container's requests, in millicores and MiB."""

    cpu: int
    memory: int


class ClusterState:
    """Reads the cluster as the learner has left it."""

    def __init__(self, target: Target) -> None:
        self._target = target
        self.plugins: dict[str, list[str]] = {}  # the extension points of each class in the learner's plugin file

    def get(self, obj: Object) -> Object:
        """Return the object as the API server has it now, or {} if it is gone or being deleted."""
        found = self._target.api.get(*workloads.address(obj))
        return found if found and not found["metadata"].get("deletionTimestamp") else {}

    def all(self, kind: str) -> list[Object]:
        """Return the objects of a kind in the lab's namespace, except those being deleted."""
        return [obj for obj in self._target.api.list(kind, NAMESPACE) if not obj["metadata"].get("deletionTimestamp")]

    def spec(self, deployment: Object) -> Object:
        """Return the pod spec in a Deployment's current template."""
        return workloads.pod_spec(self.get(deployment) or {"kind": "Deployment"}) or {}

    def requested(self, deployment: Object, container: str) -> Requested:
        """Return what a container requests. As in the API server, a limit stands in for a missing request."""
        spec = self.spec(deployment)
        every = [*spec.get("containers", []), *spec.get("initContainers", [])]
        resources: Object = next((each.get("resources", {}) for each in every if each["name"] == container), {})
        amounts = resources.get("limits", {}) | resources.get("requests", {})
        cpu, memory = (str(amounts.get(name, 0)) for name in ("cpu", "memory"))
        return Requested(quantity.milli(cpu), quantity.value(memory) // MIB)

    def pods(self, deployment: Object) -> list[SeenPod]:
        """Return a Deployment's pods, each with its node or the scheduler's reason for leaving it Pending."""
        name = deployment["metadata"]["name"]
        sets = {each["metadata"]["name"] for each in self.all("ReplicaSet") if name in _owners(each)}
        return [seen(pod) for pod in self.all("Pod") if sets & _owners(pod)]

    def counts(self, deployment: Object) -> dict[str, int]:
        """Return the number of a Deployment's pods on each node."""
        return dict(sorted(Counter(pod.node for pod in self.pods(deployment) if pod.node).items()))

    def budgets(self, deployment: Object) -> list[Object]:
        """Return the PodDisruptionBudgets that select a Deployment's pods."""
        labels = self.get(deployment).get("spec", {}).get("template", {}).get("metadata", {}).get("labels", {})

        def selects(budget: Object) -> bool:
            selector = msgspec.convert(budget.get("spec", {}).get("selector"), selectors.LabelSelector | None)
            return selectors.matches(selectors.flatten(selector), labels)

        return list(filter(selects, self.all("PodDisruptionBudget")))

    def plugin_args(self, profile: str) -> dict[str, Object]:
        """Return each plugin's arguments in a profile of the running scheduler, or {} if it has no such profile."""
        from labctl.kube.config import from_configz

        configz = self._target.hosts[0].configz()
        profiles = from_configz(configz, self._target.release).profiles if configz else []
        return next((each.args for each in profiles if each.scheduler_name == profile), {})


def seen(pod: Object) -> SeenPod:
    node = pod["spec"].get("nodeName") or None
    return SeenPod(pod["metadata"]["name"], node, None if node else condition(pod, "PodScheduled").get("message"))


def _owners(obj: Object) -> set[str]:
    return {owner["name"] for owner in obj["metadata"].get("ownerReferences") or ()}
