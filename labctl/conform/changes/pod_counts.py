"""Counts each workload's pods in a real cluster.

It uses only what the real controllers wrote, and none of the simulator's logic.
"""

from collections.abc import Collection, Sequence

from labctl.conform.changes.cases import Counts, Rest
from labctl.kube.objects.kinds import Object
from labctl.targets import fake_nodes

WORKLOADS = ("Deployment", "StatefulSet", "DaemonSet", "Job")
REVISION, TEMPLATE_HASH = "controller-revision-hash", "pod-template-hash"


def owner_of(obj: Object) -> Object:
    """Return the owner reference of an object's controller, or an empty object if it has none."""
    return next((each for each in obj["metadata"].get("ownerReferences", ()) if each.get("controller")), {})


def selected(objects: Sequence[Object], selectors: Sequence[str]) -> list[Object]:
    """Return the nodes that match any selector, which is a node's name or LABEL=VALUE."""

    def names(metadata: Object) -> set[str]:
        return {metadata["name"], *(f"{label}={value}" for label, value in metadata["labels"].items())}

    return [obj for obj in objects if obj["kind"] == "Node" and names(obj["metadata"]) & set(selectors)]


def evictable(pod: Object, drained: Collection[str]) -> bool:
    return pod["spec"].get("nodeName") in drained and owner_of(pod).get("kind") != "DaemonSet"


def is_silent(node: Object) -> bool:
    return fake_nodes.condition(node, "Ready").get("status") == "Unknown"


def is_active(pod: Object) -> bool:
    return "deletionTimestamp" not in pod["metadata"] and pod["status"]["phase"] in ("Pending", "Running")


def is_unstarted(pod: Object) -> bool:
    """Whether the fake kubelet has yet to start a bound pod. One that hangs has been started, without success."""
    return fake_nodes.awaits_kubelet(pod) and "startTime" not in pod["status"]


def bound_pods(objects: Sequence[Object]) -> set[str]:
    """Return the UIDs of the pods that have a node."""
    return {obj["metadata"]["uid"] for obj in objects if obj["kind"] == "Pod" and obj["spec"].get("nodeName")}


def census(objects: Sequence[Object], undrained: Collection[str]) -> Rest:
    """Return the pod counts of each workload and bare pod.

    `undrained` has the UIDs of the pods that a drain could not evict.
    """
    rest, silent = {}, {obj["metadata"]["name"] for obj in objects if obj["kind"] == "Node" and is_silent(obj)}
    objects = [obj for obj in objects if obj["kind"] != "Pod" or is_active(obj)]
    for obj in objects:
        if obj["kind"] in WORKLOADS or (obj["kind"] == "Pod" and not owner_of(obj)):
            parts = [obj, *_owned(objects, [obj])]
            pods = [each for each in (*parts, *_owned(objects, parts[1:])) if each["kind"] == "Pod"]
            bound = [pod for pod in pods if pod["spec"].get("nodeName")]
            running = [pod for pod in bound if pod["spec"]["nodeName"] not in silent and not is_unstarted(pod)]
            updated = sum(_is_updated(pod, obj, parts) for pod in running)
            left = sum(pod["metadata"]["uid"] in undrained for pod in pods)
            key = f"{obj['kind']}/default/{obj['metadata']['name']}"
            rest[key] = Counts(len(running), updated, len(pods) - len(bound), left, len(bound) - len(running))
    return rest


def _owned(objects: Sequence[Object], owners: Sequence[Object]) -> list[Object]:
    uids = {owner["metadata"]["uid"] for owner in owners}
    return [obj for obj in objects if owner_of(obj).get("uid") in uids]


def _is_updated(pod: Object, workload: Object, parts: Sequence[Object]) -> bool:
    labels = pod["metadata"].get("labels", {})
    if workload["kind"] == "Deployment":
        template = workload["spec"]["template"]
        hashed = template["metadata"]["labels"] | {TEMPLATE_HASH: labels[TEMPLATE_HASH]}
        wanted = template | {"metadata": template["metadata"] | {"labels": hashed}}
        return any(part["kind"] == "ReplicaSet" and part["spec"]["template"] == wanted for part in parts)
    if revisions := [part for part in parts if part["kind"] == "ControllerRevision"]:
        newest = max(revisions, key=lambda revision: revision["revision"])["metadata"]
        return labels[REVISION] in (newest["name"], newest["labels"].get(REVISION))
    return True
