"""The label, the namespace and the container image of the objects that labctl creates."""

from labctl.kube.objects.kinds import Object, key
from labctl.targets.base import PAUSE_IMAGE

OURS = {"app.kubernetes.io/managed-by": "labctl"}
NAMESPACE = "sched-lab"

# A container that does nothing, and meets the Pod Security Standard `restricted`.
PAUSE = {
    "image": PAUSE_IMAGE,
    "securityContext": {
        "allowPrivilegeEscalation": False,
        "capabilities": {"drop": ["ALL"]},
        "runAsNonRoot": True,
        "runAsUser": 65535,
        "seccompProfile": {"type": "RuntimeDefault"},
    },
}


def is_ours(obj: Object) -> bool:
    """Whether labctl created this object or, for a pod, the controller that owns it."""
    return OURS.items() <= (obj["metadata"].get("labels") or {}).items()


def identity(obj: Object) -> str:
    return f"{obj['kind']}/{key(obj)}"
