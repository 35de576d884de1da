"""Helpers for the fake nodes of the sim and local targets, which have no kubelet or node-lifecycle controller."""

import time
from collections.abc import Iterable, Sequence

from labctl.kube.objects import quantity
from labctl.kube.objects.kinds import Object
from labctl.targets.base import Api, Host
from labctl.targets.fake_devices import replace_devices

CONTROL_PLANE = "node-role.kubernetes.io/control-plane"
CORDON_TAINT = "node.kubernetes.io/unschedulable"


def timestamp(seconds: float) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(seconds))


def unlisted(api: Api, hosts: Iterable[Host]) -> dict[str, Object]:
    """Return the control-plane nodes that are not among `hosts`. A scheduler there could lead with the old config."""
    listed = {host.node_name() for host in hosts}
    found = {node["metadata"]["name"]: node for node in api.list("Node", labels={CONTROL_PLANE: ""})}
    return {name: found[name] for name in sorted(found.keys() - listed)}


def condition(obj: Object, kind: str) -> Object:
    """Return the object's condition of this type, or an empty dict."""
    return next((each for each in obj.get("status", {}).get("conditions") or () if each["type"] == kind), {})


def with_conditions(obj: Object, *new: Object) -> list[Object]:
    """Return the object's conditions, with each of `new` added or replacing the condition of the same type."""
    return list({each["type"]: each for each in (*(obj.get("status", {}).get("conditions") or ()), *new)}.values())


def awaits_kubelet(pod: Object) -> bool:
    """Whether the pod is bound to a node but has not started."""
    return bool(pod["spec"].get("nodeName")) and pod.get("status", {}).get("phase") == "Pending"


def is_unreachable(node: Object) -> bool:
    """Whether the node's taints say that its kubelet does not answer."""
    return any(each["key"] == "node.kubernetes.io/unreachable" for each in node.get("spec", {}).get("taints") or ())


def started(pod: Object, now: float) -> Object:
    """Return the status fields that a kubelet sets when a pod starts running."""
    since = timestamp(now)
    kinds = ("PodScheduled", "Initialized", "ContainersReady", "Ready")
    conditions = ({"type": kind, "status": "True", "lastTransitionTime": since} for kind in kinds)
    return {"phase": "Running", "startTime": since, "conditions": with_conditions(pod, *conditions)}


def container_statuses(pod: Object, now: float) -> Object:
    """Return the status fields from which kubectl computes the READY column of a running pod."""
    since = timestamp(now)
    running = {"ready": True, "started": True, "state": {"running": {"startedAt": since}}}
    completed = {"exitCode": 0, "reason": "Completed", "startedAt": since, "finishedAt": since}
    finished = {"ready": True, "started": False, "state": {"terminated": completed}}

    def status(container: Object, state: Object) -> Object:
        return {
            "name": container["name"],
            "image": container.get("image", ""),
            "imageID": "",
            "restartCount": 0,
        } | state

    return {
        "containerStatuses": [status(each, running) for each in pod["spec"]["containers"]],
        "initContainerStatuses": [
            status(each, running if each.get("restartPolicy") == "Always" else finished)
            for each in pod["spec"].get("initContainers") or ()
        ],
    }


def cordon_taints(node: Object, now: float) -> list[Object] | None:
    """Return the node's taints with the unschedulable taint matching its cordon, or None if it already matches."""
    spec = node.get("spec", {})
    taints = spec.get("taints") or []
    others = [taint for taint in taints if (taint["key"], taint["effect"]) != (CORDON_TAINT, "NoSchedule")]
    if bool(spec.get("unschedulable")) == (others != taints):
        return None
    cordon = {"key": CORDON_TAINT, "effect": "NoSchedule", "timeAdded": timestamp(now)}
    return [*others, cordon] if spec.get("unschedulable") else others


def replace_all(api: Api, nodes: Sequence[Object]) -> bool:
    """Make `nodes` the cluster's only nodes, keeping any that already match. Return whether anything changed."""
    wanted = {node["metadata"]["name"]: node for node in nodes if node["kind"] == "Node"}
    present = {node["metadata"]["name"]: node for node in api.list("Node")}
    right = {
        name
        for name in wanted.keys() & present.keys()
        if _scheduling_fields(wanted[name]) == _scheduling_fields(present[name])
    }
    for name in present:
        if name not in right:
            api.delete("Node", name)
    for name, node in wanted.items():
        if name not in right:
            api.create(node)
    if gone := present.keys() - wanted.keys():
        for pod in api.list("Pod"):
            if pod["spec"].get("nodeName") in gone:
                api.delete("Pod", pod["metadata"]["name"], pod["metadata"]["namespace"])
    return replace_devices(api, nodes) or not len(right) == len(wanted) == len(present)


def _scheduling_fields(node: Object) -> object:
    """Return the parts of a node that affect scheduling, in a form that can be compared."""
    spec, allocatable = node.get("spec", {}), node.get("status", {}).get("allocatable", {})
    taints = [(taint["key"], taint.get("value") or "", taint["effect"]) for taint in spec.get("taints") or ()]
    sizes = {name: quantity.milli(size) for name, size in allocatable.items()}  # the API rewrites 2048Mi as 2Gi
    return node["metadata"].get("labels") or {}, taints, bool(spec.get("unschedulable")), sizes
