"""Infers how admission changes a controller's pods, such as their requests, from the pods that are running."""

from collections.abc import Collection, Container

from labctl.kube.objects import quantity
from labctl.kube.objects.fields import plain
from labctl.kube.objects.kinds import Object, is_stored
from labctl.kube.objects.pods import Pod

AUTOSCALED = b'"vpaUpdates"'  # the annotation of a pod whose requests a VerticalPodAutoscaler has set


def of(controller: Object, pods: Collection[Pod], resized: Container[str]) -> dict[str, list[Object]]:
    """Return the node selector and the larger requests that the newest of these pods has, unlike their template.

    `resized` has the pods that were changed in place, which their replacements will not be.
    """
    pod, template, found = max(pods, key=lambda each: each.started), controller["spec"]["template"]["spec"], {}
    spec = pod.template.spec
    # Only a ReplicaSet's template is surely the one that its pods were made from. A user may have edited another.
    is_exact = controller["kind"] == "ReplicaSet" and is_stored(controller)
    own = template.get("nodeSelector") or {}
    added = {name: value for name, value in spec.node_selector.items() if name not in own}
    if added and is_exact and not spec.runtime_class_name:
        found["nodeSelector"] = [added]
    is_autoscaled = AUTOSCALED in pod.annotations
    if is_autoscaled or (is_exact and pod.key not in resized):
        asked = {
            each.get("name"): (each.get("resources") or {}).get("requests") or {} for each in template["containers"]
        }
        larger = [
            {"name": each.name, "resources": plain(each.resources)}
            for each in spec.containers
            if each.name in asked and _exceeds(each.resources.requests, asked[each.name], unset_too=is_autoscaled)
        ]
        found |= {"resources": larger} if larger else {}
    return found


def _exceeds(has: Object, asked: Object, *, unset_too: bool) -> bool:
    """Whether a container has a larger request than it asked for. A LimitRange explains one that it left unset."""
    return has != asked and any(
        (unset_too or name in asked) and quantity.milli(amount) > quantity.milli(asked.get(name, 0))
        for name, amount in has.items()
    )
