"""Which pods the controllers in a user's files still lack, so that none is counted twice."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from labctl.kube.objects import controllers
from labctl.kube.objects.controllers import HASH_LABEL, Controller
from labctl.kube.objects.fields import FieldError, convert, without_nulls
from labctl.kube.objects.kinds import Object
from labctl.kube.objects.nodes import Node
from labctl.kube.objects.pods import Pod
from labctl.kube.objects.selectors import matches

MOST_PODS = 500_000

Place = tuple[str, str, str]  # namespace, kind, name


class Expansion:
    """`pods` may grow while this is in use, but only the ones there at the start are credited to controllers."""

    def __init__(
        self, pods: Mapping[str, Pod], nodes: Mapping[str, Node], objects: Mapping[str, Mapping[str, Object]]
    ) -> None:
        self._pods, self._nodes, self._objects = pods, nodes, objects
        self._owned: dict[Place, list[Pod]] = defaultdict(list)
        self._orphans: dict[str, list[Pod]] = defaultdict(list)
        for pod in pods.values():
            template = pod.template
            if template.terminating:
                continue
            if template.owner:
                self._owned[template.namespace, template.owner.kind, template.owner.name].append(pod)
            else:
                self._orphans[template.namespace].append(pod)
        self._replica_sets = self._replica_sets_by_deployment()

    def _replica_sets_by_deployment(self) -> dict[str, dict[str, Object | None]]:
        """By the Deployment's key, then by name. None stands for one that only its pods tell of."""
        found: dict[str, dict[str, Object | None]] = defaultdict(dict)
        for (namespace, kind, name), pods in self._owned.items():
            revision = pods[0].template.labels.get(HASH_LABEL) or name.rpartition("-")[2]
            if kind == "ReplicaSet" and f"{namespace}/{name}" not in self._objects["ReplicaSet"]:
                found[f"{namespace}/{name.removesuffix(f'-{revision}')}"][name] = None
        for obj in self._objects["ReplicaSet"].values():
            metadata = convert(obj, Controller).metadata
            if (owner := metadata.controller) and owner.kind == "Deployment":
                found[f"{metadata.namespace or 'default'}/{owner.name}"][metadata.name] = obj
        return found

    def missing(self, obj: Object) -> Iterator[Object]:
        """Pods, and the ReplicaSets and claims that go with them."""
        controller = convert(obj, Controller)
        metadata = controller.metadata
        namespace, owner = metadata.namespace or "default", metadata.controller
        if metadata.deletion_timestamp or controller.spec.template is None:
            return
        if owner and owner.kind == "Deployment" and f"{namespace}/{owner.name}" in self._objects["Deployment"]:
            return
        if controller.kind == "Deployment":
            yield from self._deployment(obj, controller, namespace)
            return
        own = self._owned[namespace, controller.kind, metadata.name] + self._adopt(controller, namespace)
        if controller.kind == "DaemonSet":
            served = {pod.node or _pinned_to(pod) for pod in own}
            yield from controllers.daemon_pods(
                obj, [n for n in self._nodes.values() if n.name not in served], self._pods
            )
            return
        lacking = self._allowed(controller.wanted() - len(own))
        if controller.kind == "StatefulSet":
            yield from controllers.stateful_pods(obj, self._pods)
        else:
            yield from controllers.replicas(obj, lacking, self._pods)

    def _adopt(self, controller: Controller, namespace: str) -> list[Pod]:
        selector = controller.selector()
        adopted = [pod for pod in self._orphans[namespace] if matches(selector, pod.template.labels)]
        if adopted:
            self._orphans[namespace] = [p for p in self._orphans[namespace] if not matches(selector, p.template.labels)]
        return adopted

    def _deployment(self, obj: Object, controller: Controller, namespace: str) -> Iterator[Object]:
        name = controller.metadata.name
        running = len(self._owned[namespace, "Deployment", name])
        replica_sets = []
        for set_name, replica_set in self._replica_sets[f"{namespace}/{name}"].items():
            running += len(self._owned[namespace, "ReplicaSet", set_name])
            if replica_set is None:
                replica_set = controllers.replica_set_of(obj, set_name.removeprefix(f"{name}-"))
                yield replica_set
            replica_sets.append(replica_set)
        if lacking := self._allowed(controller.wanted() - running):
            current = next((each for each in replica_sets if _template(each) == _template(obj)), None)
            if current is None:
                current = controllers.replica_set_of(obj)
                yield current
            yield from controllers.replicas(current, lacking, self._pods)

    def _allowed(self, lacking: int) -> int:
        if len(self._pods) + lacking > MOST_PODS:
            raise FieldError("spec.replicas", f"this makes more than {MOST_PODS:,} pods, which is labctl's limit")
        return max(lacking, 0)


def _template(controller: Object) -> tuple[Object, Object]:
    template = without_nulls(controller["spec"].get("template") or {})
    labels = template.get("metadata", {}).get("labels", {})
    labels.pop(HASH_LABEL, None)
    return labels, template.get("spec")


def _pinned_to(pod: Pod) -> str:
    required = pod.template.spec.affinity.node_affinity.required
    terms = required.node_selector_terms if required else ()
    return next((field.values[0] for term in terms for field in term.match_fields), "")
