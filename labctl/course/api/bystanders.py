"""What an exercise's changes would do to pods that are not labctl's."""

from collections.abc import Iterable

from labctl.course.api import workloads
from labctl.kube.config.effective import DEFAULT_SCHEDULER
from labctl.kube.objects.kinds import Object, key
from labctl.surgery.objects import is_ours


def scheduler_names(objects: Iterable[Object]) -> dict[str, str]:
    """The schedulers that others' pods name, each with one such pod. A profile of that name would take them."""
    specs = ((obj, workloads.pod_spec(obj) or {}) for obj in objects if not is_ours(obj))
    asked = {spec.get("schedulerName") or DEFAULT_SCHEDULER: key(obj) for obj, spec in specs}
    return {name: who for name, who in asked.items() if name != DEFAULT_SCHEDULER}
