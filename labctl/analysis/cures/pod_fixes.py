"""Proposes, for each kind of reason why a node rejects a pod, the edits that would remove that reason."""

from collections.abc import Callable, Iterable
from functools import partial

from labctl.analysis.cures.device_fixes import claim_edits
from labctl.analysis.cures.fix import Fix, Rank
from labctl.analysis.to_objects import STATE_TAINTS
from labctl.kube.cluster import Cluster
from labctl.kube.config import Config
from labctl.kube.objects import quantity
from labctl.kube.objects.fields import convert, plain
from labctl.kube.objects.kinds import Object
from labctl.kube.objects.pods import Pod
from labctl.kube.objects.resources import in_milli, in_units, over_containers
from labctl.kube.objects.selectors import Requirement, written
from labctl.kube.objects.storage import Volume
from labctl.kube.objects.types import CORDON, HOSTNAME, Container, Taint
from labctl.scheduler.framework.causes import Cause, listed
from labctl.scheduler.plugins.node_resources_fit import NATIVE

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
MOST_TO_REMOVE = 3
_CONTROL_PLANE = ("node-role.kubernetes.io/control-plane", "node-role.kubernetes.io/master")


class Fixer:
    """Proposes fixes for one pod. Each kind of cause has a method that returns alternatives, the most likely first."""

    def __init__(self, cluster: Cluster, pod: Pod) -> None:
        self._cluster, self._template, self._spec = cluster, pod.template, pod.template.spec
        self._pod = f"Pod/{pod.key}"
        self._daemon = bool(pod.template.owner and pod.template.owner.kind == "DaemonSet")
        self._by_kind: dict[str, Callable[[Cause, str], list[Fix]]] = {
            "resource": self._resource,
            "taint": self._taint,
            "cordon": lambda cause, node: [_uncordon(node)],
            "nodeSelector": self._node_selector,
            "nodeAffinity": self._node_affinity,
            "hostPort": self._host_port,
            "podAffinity": self._pod_affinity,
            "podAntiAffinity": self._pod_anti_affinity,
            "skew": self._spreading,
            "topologyLabel": self._spreading,
            "noVolume": self._volume,
            **dict.fromkeys(("volumeAffinity", "unboundClaim", "claim", "noSpace"), self._without_claim),
            **dict.fromkeys(("othersAntiAffinity", "claimInUse", "disk"), self._removal),
            **dict.fromkeys(("noDevice", "deviceSelector", "deviceTaint", "deviceConstraint"), self._claim_edits),
            **dict.fromkeys(("deviceCounter", "deviceCapacity", "claimAllocated"), self._removal),
            "devicesInUse": lambda cause, node: self._claim_edits(cause, node) + self._removal(cause, node),
        }

    def choices(self, cause: Cause, node: str) -> list[Fix]:
        return self._by_kind[cause.kind](cause, node) if cause.kind in self._by_kind else []

    def unblocking(self, config: Config) -> list[Fix]:
        """Return the fixes for a pod that the scheduler never attempts: one with a gate or an unknown schedulerName."""
        names = [profile.scheduler_name for profile in config.profiles]
        fixes = [self._ungate()] if self._spec.scheduling_gates else []
        return fixes if self._spec.scheduler_name in names else [*fixes, self._reassign(names[0])]

    def _ungate(self) -> Fix:
        gates = [gate.name for gate in self._spec.scheduling_gates]
        return self._of_spec(f"remove the scheduling gate {listed(gates)}", lambda spec: spec.pop("schedulingGates"))

    def _reassign(self, scheduler: str) -> Fix:
        return self._of_spec(f"set the schedulerName to {scheduler}", lambda spec: spec.update(schedulerName=scheduler))

    def _of_spec(self, text: str, edit: Callable[[Object], object]) -> Fix:
        return Fix(text, self._pod, lambda pod: edit(pod["spec"]))

    def _resource(self, cause: Cause, node: str) -> list[Fix]:
        """Propose lowering the pod's requests.

        The largest requests are all capped at the highest amount that fits the node.
        """
        resource, spec = cause.facts["resource"], self._spec
        available = cause.facts["free"] - _amount(spec.overhead, resource)
        step = _step(resource)

        def total(cap: int) -> int:
            def capped(container: Container) -> dict[str, int]:
                return {resource: min(_amount(container.resources.requests, resource), cap)}

            return over_containers(spec, capped)[resource]

        low, high = 0, max(available, 0) // step
        while low < high:
            middle = (low + high + 1) // 2
            low, high = (middle, high) if total(middle * step) <= available else (low, middle - 1)
        if resource == "pods" or not low:
            return [] if resource in (*NATIVE, "pods") else [self._without_resource(resource)]
        cap, whole = low * step, available // step * step
        cut = [c for c in spec.containers + spec.init_containers if _amount(c.resources.requests, resource) > cap]
        names, pod_level = [each.name for each in cut], resource in spec.resources.requests

        def edit(changed: Object) -> None:
            for container in changed["containers"] + changed.get("initContainers", []):
                if container.get("name", "") in names:
                    _request(container.setdefault("resources", {}), resource, cap)
            if pod_level:
                _request(changed["resources"], resource, whole)

        parts = [f"of the pod to {quantity.written(resource, whole)}"] * pod_level
        parts += [f"of the container {listed(names)} to {quantity.written(resource, cap)}"] * bool(names)
        fix = self._of_spec(f"lower the {resource} request {', and '.join(parts)}", edit)
        return [fix if resource in NATIVE else fix._replace(rank=Rank.DOUBTFUL)] if parts else []

    def _without_resource(self, resource: str) -> Fix:
        def edit(spec: Object) -> None:
            for holder in (spec, *spec["containers"], *spec.get("initContainers", ())):
                for amounts in ("requests", "limits"):
                    holder.get("resources", {}).get(amounts, {}).pop(resource, None)

        fix = self._of_spec(f"remove the request for {resource}", edit)
        return fix._replace(rank=Rank.LAST_RESORT, caveat=f"The pod then runs without {resource}.")

    def _taint(self, cause: Cause, node: str) -> list[Fix]:
        """Propose a toleration or, for a taint that marks an unhealthy node, a repair: a pod would not run on such a
        node.
        """
        taint = Taint(**cause.facts)
        if taint.key == CORDON.key:
            return [_uncordon(node)]
        if taint.key.startswith(STATE_TAINTS):
            return [
                Fix(f"repair {node}, so that it loses the taint {taint}", f"Node/{node}", partial(_untaint, taint.key))
            ]
        toleration = {name: value for name, value in cause.facts.items() if value}
        toleration["operator"] = "Equal" if taint.value else "Exists"
        fix = self._of_spec(f"tolerate {taint}", lambda spec: spec.setdefault("tolerations", []).append(toleration))
        return [fix._replace(rank=Rank.DOUBTFUL) if taint.key in _CONTROL_PLANE else fix]

    def _node_selector(self, cause: Cause, node: str) -> list[Fix]:
        key = cause.facts["label"]
        value = self._spec.node_selector[key]
        fixes = [self._of_spec(f"take {key} out of the nodeSelector", lambda spec: spec["nodeSelector"].pop(key))]
        if key not in self._cluster.nodes[node].labels:
            text = f"label {node} with {key}={value}"
            fixes.append(Fix(text, f"Node/{node}", lambda obj: obj["metadata"]["labels"].update({key: value})))
        return fixes

    def _node_affinity(self, cause: Cause, node: str) -> list[Fix]:
        needs, number = cause.facts.get("needs"), cause.facts["term"]
        if needs is None or (self._daemon and cause.facts["label"] == "metadata.name"):
            return []

        def edit(spec: Object) -> None:
            affinity = spec["affinity"]["nodeAffinity"]
            term = affinity[REQUIRED]["nodeSelectorTerms"][number]
            for field in list(term):
                term[field] = [each for each in term[field] if written((convert(each, Requirement),)) != needs]
            if not any(term.values()):  # an empty term would select no node
                del affinity[REQUIRED]

        return [self._of_spec(f"take {needs} out of the required node affinity", edit)]

    def _host_port(self, cause: Cause, node: str) -> list[Fix]:
        port = cause.facts["port"]

        def edit(spec: Object) -> None:
            for container in spec["containers"] + spec.get("initContainers", []):
                for each in container.get("ports", ()):
                    if each.get("hostPort") == port:
                        del each["hostPort"]

        own = [] if self._spec.host_network else [self._of_spec(f"remove the hostPort {port}", edit)]
        return own + self._removal(cause, node)

    def _pod_affinity(self, cause: Cause, node: str) -> list[Fix]:
        def edit(spec: Object) -> None:
            _prefer(spec["affinity"]["podAffinity"], list(spec["affinity"]["podAffinity"][REQUIRED]))

        return [self._of_spec("make the pod affinity preferred, not required", edit)]

    def _pod_anti_affinity(self, cause: Cause, node: str) -> list[Fix]:
        terms = self._spec.affinity.pod_anti_affinity.required
        term = [term for at, term in enumerate(terms) if term not in terms[:at]][cause.facts["term"]]

        def edit(spec: Object) -> None:
            _prefer(spec["affinity"]["podAntiAffinity"], [plain(term)])

        text = f"make the anti-affinity to {cause.facts['selector']} by {term.topology_key} preferred, not required"
        waiting = self._removal(cause, node) if len(cause.facts["terminating"]) == cause.facts["pods"] else []
        return [*waiting, self._of_spec(text, edit)]

    def _spreading(self, cause: Cause, node: str) -> list[Fix]:
        key = cause.facts["topologyKey"]
        if not self._spec.topology_spread_constraints:  # the constraint is one of the scheduler profile's defaults
            return []

        def hard(spec: Object) -> Object:
            constraints: list[Object] = spec["topologySpreadConstraints"]
            return next(c for c in constraints if (c["topologyKey"], c["whenUnsatisfiable"]) == (key, "DoNotSchedule"))

        def soften(spec: Object) -> None:
            constraint, constraints = hard(spec), spec["topologySpreadConstraints"]
            # The pod already has a ScheduleAnyway constraint for this key.
            if sum(each["topologyKey"] == key for each in constraints) > 1:
                constraints.remove(constraint)
            constraint["whenUnsatisfiable"] = "ScheduleAnyway"
            constraint.pop("minDomains", None)

        soft = self._of_spec(f"make the spreading by {key} ScheduleAnyway", soften)
        if cause.kind != "skew":
            return [soft]
        skew = cause.facts["skew"]
        no_minimum = self._of_spec(f"remove minDomains for {key}", lambda spec: hard(spec).pop("minDomains"))
        has_minimum = any(c.topology_key == key and c.min_domains for c in self._spec.topology_spread_constraints)
        return [
            *[no_minimum] * has_minimum,
            self._of_spec(f"raise maxSkew for {key} to {skew}", lambda spec: hard(spec).update(maxSkew=skew)),
            self._of_spec(
                f"set nodeTaintsPolicy to Honor for {key}", lambda spec: hard(spec).update(nodeTaintsPolicy="Honor")
            ),
            soft,
        ]

    def _removal(self, cause: Cause, node: str) -> list[Fix]:
        """Propose deleting the pods that are in the way, or waiting for them if they are already terminating."""
        pods = [self._cluster.pods[each.removeprefix("Pod/")] for each in cause.objects if each.startswith("Pod/")]
        if not 0 < len(pods) <= MOST_TO_REMOVE:
            return []
        names, going = listed([pod.key for pod in pods]), all(pod.template.terminating for pod in pods)
        text = f"wait for {names} to finish terminating" if going else f"remove {names} permanently"
        fix = Fix(text, delete=[f"Pod/{pod.key}" for pod in pods])
        caveat = f"It causes downtime for {names}."
        return [fix if going else fix._replace(rank=Rank.LAST_RESORT, caveat=caveat, causes_downtime=True)]

    def _claim_edits(self, cause: Cause, node: str) -> list[Fix]:
        return [Fix(*edit) for edit in claim_edits(self._cluster, cause)]

    def _without_claim(self, cause: Cause, node: str) -> list[Fix]:
        name = cause.facts["claim"].partition("/")[2]

        def edit(spec: Object) -> None:
            for volume in spec["volumes"]:
                if volume.get("persistentVolumeClaim", {}).get("claimName") == name:
                    del volume["persistentVolumeClaim"]
                    volume["emptyDir"] = {}

        fix = self._of_spec(f"replace the claim {name} with an emptyDir", edit)
        caveat = "It loses data: the pod no longer has the claim's, and an emptyDir ends with its pod."
        return [fix._replace(rank=Rank.LAST_RESORT, caveat=caveat, loses_data=True)]

    def _volume(self, cause: Cause, node: str) -> list[Fix]:
        key, size = cause.facts["claim"], cause.facts["size"]
        name, claim = key.partition("/")[2], self._cluster.objects["PersistentVolumeClaim"][key]["spec"]
        volumes = self._cluster.typed("PersistentVolume", Volume)
        fixes = [
            Fix(
                f"recreate the claim {name} with a request of {has}",
                f"PersistentVolumeClaim/{key}",
                partial(_ask_for, has),
            )
            for each in cause.facts["free"][:1]
            if quantity.value(has := volumes[each].spec.capacity["storage"]) < quantity.value(size)
        ]
        host = self._cluster.nodes[node].labels.get(HOSTNAME, node)
        term = {"matchExpressions": [{"key": HOSTNAME, "operator": "In", "values": [host]}]}
        spec = {
            "capacity": {"storage": size},
            "storageClassName": cause.facts["storageClass"],
            **{field: claim[field] for field in ("accessModes", "volumeMode") if field in claim},
            "local": {"path": f"/mnt/{name}"},
            "nodeAffinity": {"required": {"nodeSelectorTerms": [term]}},
        }
        volume = {"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": f"for-{name}"}, "spec": spec}
        text = f"add a volume of {size} and the class {cause.facts['storageClass']} on {node}, for the claim {name}"
        return [*fixes, Fix(text, create=[volume])]


def _ask_for(size: quantity.Quantity, claim: Object) -> None:
    claim["spec"]["resources"]["requests"]["storage"] = size


def _amount(amounts: dict[str, quantity.Quantity], resource: str) -> int:
    return in_units(in_milli(amounts)).get(resource, 0)


def _step(resource: str) -> int:
    """Return the unit to which a lowered request for the resource is rounded down."""
    if resource.startswith("hugepages-"):
        return quantity.value(resource.removeprefix("hugepages-"))
    return 1 << 20 if resource in ("memory", "ephemeral-storage") else 1


def _request(resources: Object, resource: str, amount: int) -> None:
    """Set a request. An extended resource's limit must equal its request, so that limit is set too."""
    resources.setdefault("requests", {})[resource] = quantity.written(resource, amount)
    if resource not in NATIVE and resource in resources.get("limits", ()):
        resources["limits"][resource] = resources["requests"][resource]


def _prefer(rules: Object, terms: Iterable[Object]) -> None:
    for term in terms:
        rules[REQUIRED] = [each for each in rules[REQUIRED] if each != term]
        rules.setdefault(PREFERRED, []).append({"weight": 100, "podAffinityTerm": term})


def _untaint(key: str, node: Object) -> None:
    node["spec"]["taints"] = [taint for taint in node["spec"]["taints"] if taint["key"] != key]


def _uncordon(node: str) -> Fix:
    def edit(obj: Object) -> None:
        obj["spec"]["unschedulable"] = False
        _untaint(CORDON.key, obj)

    return Fix(f"uncordon {node}", f"Node/{node}", edit, rank=Rank.KEEPS_THE_PODS)
