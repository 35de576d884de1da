"""The ResourceQuota admission plugin, which tracks each quota's usage and refuses objects that would exceed it."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from labctl.common.errors import ApiError
from labctl.kube.cluster import Cluster
from labctl.kube.objects import quantity, resources
from labctl.kube.objects.claims import CLAIM
from labctl.kube.objects.fields import convert
from labctl.kube.objects.kinds import KINDS, Object
from labctl.kube.objects.pods import Pod, Template
from labctl.kube.objects.selectors import Requirement
from labctl.kube.objects.storage import Claim
from labctl.kube.objects.types import Quota
from labctl.kube.validation.errors import forbidden, resource

Usage = dict[str, int]  # in thousandths, by the name that a quota gives the resource

ONE = 1000
_MUST_SPECIFY = ("cpu", "memory", "requests.cpu", "requests.memory", "limits.cpu", "limits.memory")
_COUNTED_BY_PLURAL = ("Service", "ReplicationController", "PersistentVolumeClaim", "ResourceQuota")


class Exceeded(ApiError):
    """A refusal by a quota. It records one of the exceeded resources, and how much of it was requested."""

    def __init__(self, refusal: ApiError, quota: str, resource: str, requested: int) -> None:
        super().__init__(refusal.status, str(refusal))
        self.quota, self.resource, self.requested = quota, resource, requested


class Quotas:
    """A cluster's ResourceQuotas. Their usage is counted from the cluster's objects when it is first needed."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._by_namespace: dict[str, dict[str, Quota]] = {}
        self._used: dict[str, Counter[str]] | None = None  # by the quota's key
        self._hard: dict[str, Usage] = {}
        self._usages: dict[Template, Usage] = {}
        self._index()

    def admit(self, obj: Object) -> None:
        """Refuse a new object of any kind, pods included, if it would exceed a quota."""
        if not self._by_namespace:
            return
        if obj["kind"] != "Pod":
            self.admit_object(obj)
        elif pod := self._cluster.pod_from(obj):
            self.admit_pod(pod)

    def admit_pod(self, pod: Pod) -> None:
        if pod.template.namespace in self._by_namespace:
            name = pod.key.partition("/")[2]
            for key, quota in self._over(pod.template):
                if unspecified := _unspecified(pod.template, quota):
                    raise forbidden("Pod", name, f"failed quota: {quota.metadata.name}: must specify {unspecified}")
                self._admit("Pod", name, key, self._pod_usage(pod.template))

    def admit_object(self, obj: Object, replacing: Object | None = None) -> None:
        """Refuse an object that would exceed a quota. If it replaces an older version, only its growth counts."""
        for key in self._unscoped(obj):
            growth = Counter(self._object_usage(obj)) - Counter(self._object_usage(replacing) if replacing else {})
            self._admit(obj["kind"], obj["metadata"]["name"], key, growth)

    def room(self, key: str, resource: str) -> int:
        """Return how much of a resource is left in the quota with this key, in thousandths."""
        return self._hard[key][resource] - self.used(key)[resource]

    def used(self, key: str) -> Counter[str]:
        if self._used is None:
            self._used = defaultdict(
                Counter, {key: Counter(each) for key, each in self._cluster.usage_outside_files.items()}
            )
            for template, count in Counter(pod.template for pod in self._cluster.pods.values()).items():
                self.count_pod(template, count)
            for objects in self._cluster.objects.values():
                for obj in objects.values():
                    self.count_object(obj, 1)
        return self._used[key]

    def count_pod(self, pod: Template, times: int) -> None:
        """Add `times` such pods to the usage of the quotas that cover them. A negative number subtracts."""
        for key, _ in self._over(pod):
            self.used(key).update({name: times * size for name, size in self._pod_usage(pod).items()})

    def count_object(self, obj: Object, times: int) -> None:
        for key in self._unscoped(obj):
            self.used(key).update({name: times * size for name, size in self._object_usage(obj).items()})

    def pod_changed(self, old: Pod | None, new: Pod | None) -> bool:
        """Update the usage after a pod changes, and return whether that may have freed some quota."""
        if self._used is not None:
            if old:
                self.count_pod(old.template, -1)
            if new:
                self.count_pod(new.template, 1)
        return new is None and old is not None and old.template.namespace in self._by_namespace

    def object_changed(self, kind: str, key: str, old: Object | None, new: Object | None) -> bool:
        """Update the usage after an object changes, and return whether that may have freed some quota."""
        if kind == "ResourceQuota":
            if (old or {}).get("spec") == (new or {}).get("spec"):
                return False
            self._index()
            return True
        if self._used is not None:
            if old:
                self.count_object(old, -1)
            if new:
                self.count_object(new, 1)
        return new is None and key.partition("/")[0] in self._by_namespace

    def _index(self) -> None:
        self._by_namespace, self._used = {}, None
        for key, quota in sorted(self._cluster.typed("ResourceQuota", Quota).items()):
            self._by_namespace.setdefault(key.partition("/")[0], {})[key] = quota
            self._hard[key] = resources.in_milli(quota.spec.hard)

    def _admit(self, kind: str, name: str, key: str, usage: Usage) -> None:
        hard, used = self._hard[key], self.used(key)
        if over := sorted(each for each in hard if usage.get(each) and used[each] + usage[each] > hard[each]):
            requested, now, limited = (
                ",".join(f"{each}={quantity.canonical(sizes[each], each)}" for each in over)
                for sizes in (usage, used, hard)
            )
            facts = f"requested: {requested}, used: {now}, limited: {limited}"
            refusal = forbidden(kind, name, f"exceeded quota: {key.partition('/')[2]}, {facts}")
            raise Exceeded(refusal, key, over[0], usage[over[0]])

    def _unscoped(self, obj: Object) -> Iterator[str]:
        if KINDS[obj["kind"]].namespaced:
            quotas = self._by_namespace.get(obj["metadata"].get("namespace") or "default", {})
            yield from (key for key, quota in quotas.items() if not quota.spec.requirements)

    def _over(self, pod: Template) -> Iterator[tuple[str, Quota]]:
        for key, quota in self._by_namespace.get(pod.namespace, {}).items():
            if all(_in_scope(pod, each) for each in quota.spec.requirements):
                yield key, quota

    def _object_usage(self, obj: Object) -> Usage:
        if obj["kind"] != CLAIM:
            return _usage(obj)
        from labctl.cluster.api.device_quota import device_usage

        return _usage(obj) | {name: count * ONE for name, count in device_usage(obj, self._cluster).items()}

    def _pod_usage(self, pod: Template) -> Usage:
        if pod not in self._usages:
            spec, usage = pod.spec, {"pods": ONE, "count/pods": ONE}
            for name, size in pod.demand.requests.items():
                usage[f"requests.{name}"] = size if name == "cpu" else size * ONE
                if "/" not in name:
                    usage[name] = usage[f"requests.{name}"]
            limits = resources.over_containers(spec, lambda each: resources.in_milli(each.resources.limits))
            overhead = resources.in_milli(spec.overhead)
            for name, size in (limits | resources.in_milli(spec.resources.limits)).items():
                usage[f"limits.{name}"] = size + overhead.get(name, 0)
            self._usages[pod] = usage
        return self._usages[pod]


def count_of(kind: str) -> str:
    """Return the resource name under which a quota counts objects of a kind, such as `count/deployments.apps`."""
    return f"count/{resource(kind)}"


def _usage(obj: Object) -> Usage:
    kind, usage = KINDS[obj["kind"]], {count_of(obj["kind"]): ONE}
    if obj["kind"] in _COUNTED_BY_PLURAL:
        usage[kind.plural] = ONE
    if obj["kind"] == "Service":
        usage |= _service_usage(obj.get("spec") or {})
    if obj["kind"] == "PersistentVolumeClaim":
        claim = convert(obj, Claim)
        usage["requests.storage"] = claim.size * ONE
        prefix = f"{claim.spec.storage_class_name}.storageclass.storage.k8s.io/"
        usage |= {prefix + name: usage[name] for name in ("requests.storage", kind.plural)}
    return usage


def _service_usage(spec: Object) -> Usage:
    """Count a Service's load balancer and node ports."""
    if spec.get("type") not in ("NodePort", "LoadBalancer"):
        return {}
    is_balanced, ports = spec["type"] == "LoadBalancer", convert(spec.get("ports") or [], list[Object], "spec.ports")
    if is_balanced and spec.get("allocateLoadBalancerNodePorts") is False:
        ports = [each for each in ports if each.get("nodePort")]
    return {"services.loadbalancers": is_balanced * ONE, "services.nodeports": len(ports) * ONE}


def _in_scope(pod: Template, scope: Requirement) -> bool:
    spec = pod.spec
    match scope.key:
        case "Terminating" | "NotTerminating":
            return (spec.active_deadline_seconds is not None) == (scope.key == "Terminating")
        case "BestEffort" | "NotBestEffort":
            asks = [spec.resources, *(each.resources for each in spec.containers + spec.init_containers)]
            sizes = (resources.in_milli(each.limits | each.requests) for each in asks)
            return any(each.get("cpu") or each.get("memory") for each in sizes) == (scope.key == "NotBestEffort")
        case "PriorityClass":
            return scope.holds(spec.priority_class_name or None)
        case "CrossNamespacePodAffinity":
            return any(term.namespace_selector is not None or term.namespaces != {pod.namespace} for term in pod.terms)
    return False


def _unspecified(pod: Template, quota: Quota) -> str:
    """Name the containers that lack a CPU or memory request or limit that the quota requires. Empty if none do."""
    spec, found = pod.spec, []
    for name in () if spec.resources.requests or spec.resources.limits else sorted(quota.spec.hard):
        side, _, resource = name.rpartition(".")
        lacking = [
            each.name
            for each in spec.containers + spec.init_containers
            if name in _MUST_SPECIFY
            and resource not in (each.resources.limits if side == "limits" else each.resources.requests)
        ]
        if lacking:
            found.append(f"{name} for: {','.join(sorted(lacking))}")
    return "; ".join(found)
