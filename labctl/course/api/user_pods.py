"""Checks that skip an exercise if its changes would affect pods that labctl did not create.

The simulator is imported inside the functions that use it, to keep startup fast.
"""

from collections.abc import Collection, Iterable, Sequence
from typing import TYPE_CHECKING

from labctl.course.api import workloads
from labctl.course.settings import Skip
from labctl.kube.objects.kinds import DEFAULT_SCHEDULER, Object, key
from labctl.surgery.managed_labels import OURS, is_ours
from labctl.targets.base import Target

if TYPE_CHECKING:
    from labctl.kube.objects.types import Taint


def scheduler_names(objects: Iterable[Object]) -> dict[str, str]:
    """Map each non-default schedulerName in the user's pods and workloads to one object that uses it.

    If an exercise added a profile with one of these names, that profile would schedule the user's pods.
    """
    specs = ((obj, workloads.pod_spec(obj) or {}) for obj in objects if not is_ours(obj))
    asked = {spec.get("schedulerName") or DEFAULT_SCHEDULER: key(obj) for obj, spec in specs}
    return {name: who for name, who in asked.items() if name != DEFAULT_SCHEDULER}


def keep_own_zones(target: Target) -> None:
    """Skip if turning on PodTopologyLabelsAdmission could overwrite a zone or region label of a user's pod."""
    from labctl.analysis.inputs import snapshot

    if not target.release.copies_topology_labels:
        present = {name for node in target.api.list("Node") for name in node["metadata"].get("labels", ())}
        if copied := present.intersection(target.release.topology_labels):
            _keep_own_labels(snapshot.objects_of(target), copied)


def _keep_own_labels(objects: Iterable[Object], copied: Collection[str], taints: Sequence["Taint"] = ()) -> None:
    """Skip if the API server could overwrite one of the labels `copied` on a user's pod that is not yet bound.

    `taints` are the node's. A pod that does not tolerate them will not be scheduled there, so it is safe.
    """
    from labctl.kube.objects.fields import convert
    from labctl.kube.objects.types import Toleration, tolerates

    for obj in objects:
        spec, template = workloads.pod_spec(obj), obj if obj["kind"] == "Pod" else obj.get("spec", {}).get("template")
        if spec is None or is_ours(obj) or (obj["kind"] == "Pod" and spec.get("nodeName")):
            continue
        own = [name for name in (template.get("metadata") or {}).get("labels") or () if name in copied]
        tolerations = convert(spec.get("tolerations") or [], list[Toleration]) if own else []
        if own and (spec.get("nodeName") or all(tolerates(tolerations, taint) for taint in taints)):
            raise Skip(f"a node's {own[0]} would be copied over that label of the {obj['kind']} {key(obj)}")


def skip_if_node_change_affects_them(target: Target, changed: Object) -> None:
    """Skip if changing a node to `changed` would delete a user's pod, or if a new label would start one."""
    from labctl.analysis.inputs import snapshot
    from labctl.cluster.api.store import Store
    from labctl.cluster.engine import Engine
    from labctl.cluster.files.read import read_files
    from labctl.kube.objects.nodes import node_from

    objects = snapshot.objects_of(target)
    engine = Engine(Store.of(read_files([("", objects)], target.release).cluster))
    engine.start()
    engine.run()

    def theirs() -> set[str]:
        staying = (pod for pod in engine.cluster.pods.values() if not pod.template.terminating)
        return {pod.key for pod in staying if not OURS.items() <= pod.template.labels.items()}

    before, new = theirs(), node_from(changed)
    old = engine.cluster.nodes[new.name]
    copied = [name for name in target.release.topology_labels if old.labels.get(name) != new.labels.get(name)]
    _keep_own_labels(objects, copied, [taint for taint in new.taints if taint.effect != "PreferNoSchedule"])
    engine.store.set_node(old, new)
    engine.run()
    if gone := before - theirs():
        raise Skip(f"its change of {new.name} would cause the pod {min(gone)} to be deleted")
    if (made := theirs() - before) and new.labels != old.labels:
        owner = engine.cluster.pods[min(made)].template.owner
        assert owner
        raise Skip(f"its label would make the {owner.kind} {owner.name} start a pod on {new.name}")
