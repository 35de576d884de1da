"""Keeps an exercise's pods from preempting the user's pods, by giving them a low enough priority."""

from collections.abc import Sequence

from labctl.course.api import workloads
from labctl.course.settings import Skip
from labctl.kube.objects.fields import without_nulls
from labctl.kube.objects.kinds import Object, key
from labctl.surgery.managed_labels import is_ours
from labctl.targets.base import Api

FLOOR = "labctl-floor"


def unable_to_preempt(objects: Sequence[Object], api: Api) -> list[Object]:
    """Return copies of the objects whose pods cannot preempt any pod that labctl did not create.

    A pod with no priority class is given a low enough one if it needs it. If that PriorityClass has to be created, it
    comes first in the result. If a pod names a class that is too high, the exercise is skipped.
    """
    copies: list[Object] = without_nulls(list(objects))
    specs = [spec for obj in copies if (spec := workloads.pod_spec(obj))]
    others = [pod for pod in api.list("Pod") if not is_ours(pod)] if specs else []
    if not others:
        return copies
    lowest = min(others, key=_priority)
    classes = api.list("PriorityClass")
    values = {found["metadata"]["name"]: found["value"] for found in classes}
    default = min((found["value"] for found in classes if found.get("globalDefault")), default=0)
    floor = []
    for spec in specs:
        if values.get(spec.get("priorityClassName"), default) <= _priority(lowest):
            continue
        if "priorityClassName" in spec:
            raise Skip(f"its pods could evict {key(lowest)}, whose priority is {_priority(lowest)}")
        if values.get(FLOOR) != _priority(lowest):
            floor = [workloads.priority_class(FLOOR, _priority(lowest))]
        spec["priorityClassName"] = FLOOR
    return [*floor, *copies]


def _priority(pod: Object) -> int:
    return int(pod["spec"].get("priority") or 0)
