"""What an exercise's changes would do to pods that are not labctl's. The model is loaded only when it is asked."""

from collections.abc import Iterable

from labctl.course.api import workloads
from labctl.course.settings import Skip
from labctl.kube.config.effective import DEFAULT_SCHEDULER
from labctl.kube.objects.kinds import Object, key
from labctl.surgery.objects import OURS, is_ours
from labctl.targets.base import Target


def scheduler_names(objects: Iterable[Object]) -> dict[str, str]:
    """The schedulers that others' pods name, each with one such pod. A profile of that name would take them."""
    specs = ((obj, workloads.pod_spec(obj) or {}) for obj in objects if not is_ours(obj))
    asked = {spec.get("schedulerName") or DEFAULT_SCHEDULER: key(obj) for obj, spec in specs}
    return {name: who for name, who in asked.items() if name != DEFAULT_SCHEDULER}


def spare(target: Target, changed: Object) -> None:
    """Skip if the controllers would answer this node by deleting someone's pod, or by starting one for a new label."""
    from labctl.analysis.inputs import snapshot
    from labctl.cluster.api.store import Store
    from labctl.cluster.engine import Engine
    from labctl.cluster.files.read import read_files
    from labctl.kube.objects.nodes import node_from

    engine = Engine(Store.of(read_files([("", snapshot.objects_of(target))], target.release).cluster))
    engine.start()
    engine.run()

    def theirs() -> set[str]:
        staying = (pod for pod in engine.cluster.pods.values() if not pod.template.terminating)
        return {pod.key for pod in staying if not OURS.items() <= pod.template.labels.items()}

    before, new = theirs(), node_from(changed)
    old = engine.cluster.nodes[new.name]
    engine.store.set_node(old, new)
    engine.run()
    if gone := before - theirs():
        raise Skip(f"its change of {new.name} would make the pod {min(gone)} go")
    if (made := theirs() - before) and new.labels != old.labels:
        owner = engine.cluster.pods[min(made)].template.owner
        assert owner
        raise Skip(f"its label would make the {owner.kind} {owner.name} start a pod on {new.name}")
