"""What labctl's own objects have: their label, their namespace and their container."""

from labctl.kube.objects.kinds import Object, key

OURS = {"app.kubernetes.io/managed-by": "labctl"}
NAMESPACE = "sched-lab"

# It does nothing, and meets the Pod Security Standard `restricted`.
PAUSE = {
    "image": "registry.k8s.io/pause:3.10.1",
    "securityContext": {
        "allowPrivilegeEscalation": False,
        "capabilities": {"drop": ["ALL"]},
        "runAsNonRoot": True,
        "runAsUser": 65535,
        "seccompProfile": {"type": "RuntimeDefault"},
    },
}


def is_ours(obj: Object) -> bool:
    """Whether labctl made this object, or the controller of this pod."""
    return OURS.items() <= (obj["metadata"].get("labels") or {}).items()


def identity(obj: Object) -> str:
    return f"{obj['kind']}/{key(obj)}"
