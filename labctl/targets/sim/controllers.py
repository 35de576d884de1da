"""What kube-controller-manager and the nodes' kubelets do. Only what a write touches is looked at again."""

from collections.abc import Callable, Iterator

from labctl.errors import ApiError
from labctl.kube import budgets
from labctl.kube.objects import controllers
from labctl.kube.objects.controllers import HASH_LABEL
from labctl.kube.objects.fields import convert, without_nulls
from labctl.kube.objects.kinds import Object
from labctl.kube.objects.selectors import flatten, matches
from labctl.kube.objects.types import Budget
from labctl.targets import nodes
from labctl.targets.sim.server import ApiServer
from labctl.targets.sim.store import Address, address, amended


class Controllers:
    def __init__(self, server: ApiServer) -> None:
        self._server, self._store = server, server.store
        self._due: dict[Address, None] = {}
        self._by_kind: dict[str, Callable[[Object], None]] = {
            "Namespace": self._namespace,
            "Node": self._node,
            "Deployment": self._deployment,
            "ReplicaSet": self._replica_set,
            "Pod": self._pod,
            "PodDisruptionBudget": self._budget,
        }
        server.store.watchers.append(self._notice)

    def step(self) -> bool:
        """Says whether there was anything to look at."""
        due = list(self._due)
        for where in due:
            del self._due[where]
            if obj := self._store.get(*where):
                self._by_kind[where[0]](obj)
        return bool(due)

    def _notice(self, before: Object | None, after: Object | None) -> None:
        for obj in filter(None, (before, after)):
            self._due |= {where: None for where in self._affected(obj, after is None) if where[0] in self._by_kind}

    def _affected(self, obj: Object, gone: bool) -> Iterator[Address]:
        kind, namespace, _ = where = address(obj)
        yield where
        for owner in obj["metadata"].get("ownerReferences") or ():
            yield owner["kind"], namespace, owner["name"]
        if gone and namespace:
            yield "Namespace", "", namespace
        if kind == "Pod":
            for budget in self._store.list("PodDisruptionBudget", namespace):
                if _covered(budget, [obj]):
                    yield address(budget)
        elif kind in ("PriorityClass", "RuntimeClass", "LimitRange"):
            yield from (
                address(each) for each in self._store.list("ReplicaSet") if nodes.condition(each, "ReplicaFailure")
            )

    def _namespace(self, namespace: Object) -> None:
        name = namespace["metadata"]["name"]
        if "deletionTimestamp" in namespace["metadata"]:
            self._server.delete(namespace)
        elif not self._store.get("ServiceAccount", name, "default"):
            metadata = {"name": "default", "namespace": name}
            self._server.create({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata})

    def _node(self, node: Object) -> None:
        if (taints := nodes.cordon_taints(node, self._server.clock.now())) is not None:
            self._store.put(amended(node, spec={"taints": taints or None}))

    def _pod(self, pod: Object) -> None:
        if nodes.awaits_kubelet(pod) and self._store.get("Node", "", pod["spec"]["nodeName"]):
            self._store.put(amended(pod, status=nodes.started(pod, self._server.clock.now())))

    def _deployment(self, deployment: Object) -> None:
        """A new template replaces all the pods at once, as with the Recreate strategy."""
        sets = self._store.owned_by(deployment)
        current = next((each for each in sets if _template(each) == _template(deployment)), None)
        for each in sets:
            self._store.put(amended(each, spec={"replicas": deployment["spec"]["replicas"] if each is current else 0}))
        replicas, ready = (sum(each["status"].get(name, 0) for each in sets) for name in ("replicas", "readyReplicas"))
        status = _replica_status(deployment, replicas, ready)
        if current is None:
            status |= self._make(deployment, [controllers.replica_set_of(deployment)])
        self._store.put(deployment | {"status": status})

    def _replica_set(self, replica_set: Object) -> None:
        pods = [pod for pod in self._store.owned_by(replica_set) if _active(pod)]
        wanted = replica_set["spec"].get("replicas", 1)
        pods.sort(key=lambda pod: (not pod["spec"].get("nodeName"), not _ready(pod)))  # those that serve are kept first
        for pod in pods[wanted:]:
            self._server.delete(pod)
        status = _replica_status(replica_set, len(pods), sum(map(_ready, pods)))
        if (lacking := wanted - len(pods)) > 0 and "deletionTimestamp" not in replica_set["metadata"]:
            pod = controllers.pod_of(replica_set, "")
            pod["metadata"]["generateName"] = f"{replica_set['metadata']['name']}-"
            status |= self._make(replica_set, [pod] * lacking)
        self._store.put(replica_set | {"status": status})

    def _make(self, maker: Object, objects: list[Object]) -> Object:
        """What a failure adds to the maker's status. The first failure stays, or each new one would wake it."""
        try:
            for obj in objects:
                self._server.create(obj)
        except ApiError as error:
            failure = {"type": "ReplicaFailure", "status": "True", "reason": "FailedCreate", "message": str(error)}
            return {"conditions": [nodes.condition(maker, "ReplicaFailure") or failure]}
        return {}

    def _budget(self, budget: Object) -> None:
        spec = convert(budget, Budget).spec
        pods = _covered(budget, self._store.list("Pod", budget["metadata"]["namespace"]))
        healthy = sum(_active(pod) and _ready(pod) for pod in pods)
        expected = len(pods) if isinstance(spec.min_available, int) else self._scale_behind(pods)
        status = {
            "observedGeneration": budget["metadata"].get("generation", 1),
            "expectedPods": expected,
            "currentHealthy": healthy,
            "desiredHealthy": budgets.desired_healthy(spec, expected),
            "disruptionsAllowed": budgets.disruptions_allowed(spec, expected, healthy),
        }
        self._store.put(budget | {"status": status})

    def _scale_behind(self, pods: list[Object]) -> int:
        """A percentage, or maxUnavailable, is of what the pods' controllers want. A bare pod adds nothing."""
        owners = {
            (owner["kind"], pod["metadata"]["namespace"], owner["name"])
            for pod in pods
            for owner in pod["metadata"].get("ownerReferences") or ()
            if owner.get("controller") and owner["kind"] in controllers.CONTROLLERS
        }
        return sum(found["spec"].get("replicas", 0) for where in owners if (found := self._store.get(*where)))


def _covered(budget: Object, pods: list[Object]) -> list[Object]:
    selector = flatten(convert(budget, Budget).spec.selector)
    return [pod for pod in pods if matches(selector, pod["metadata"].get("labels") or {})]


def _replica_status(controller: Object, replicas: int, ready: int) -> Object:
    counts = {"readyReplicas": ready, "availableReplicas": ready} if ready else {}
    return {"observedGeneration": controller["metadata"].get("generation", 1), "replicas": replicas, **counts}


def _template(controller: Object) -> tuple[Object, Object]:
    template = without_nulls(controller["spec"]["template"])
    metadata = template.get("metadata", {})
    metadata.get("labels", {}).pop(HASH_LABEL, None)
    return metadata, template["spec"]


def _active(pod: Object) -> bool:
    return "deletionTimestamp" not in pod["metadata"] and pod["status"].get("phase") not in ("Succeeded", "Failed")


def _ready(pod: Object) -> bool:
    return nodes.condition(pod, "Ready").get("status") == "True"
