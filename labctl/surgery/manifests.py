"""Which file in manifests/ defines which static pod, decided as the kubelet decides it: by content, not by name."""

from functools import cache

from labctl.errors import InputError
from labctl.kube.encoding import documents
from labctl.targets.base import MANIFESTS, Host

SCHEDULER = "kube-scheduler"
APISERVER = "kube-apiserver"


class NoManifest(InputError):
    pass


def listing(host: Host) -> list[str]:
    """The kubelet reads every file whose name has no leading dot, whatever its extension."""
    return [f"{MANIFESTS}/{name}" for name in host.list(MANIFESTS) if not name.startswith(".")]


def scan(host: Host, paths: list[str] | None = None) -> dict[str, list[str]]:
    """The files that define each `namespace/name`."""
    pods: dict[str, list[str]] = {}
    for path in listing(host) if paths is None else paths:
        if pod := _pod_defined_by(host.read(path) or b""):
            pods.setdefault(pod, []).append(path)
    return pods


def find(host: Host, component: str, paths: list[str] | None = None) -> str:
    """The component's one manifest."""
    paths = listing(host) if paths is None else paths
    usual = f"{MANIFESTS}/{component}.yaml"
    found = scan(host, paths).get(f"kube-system/{component}", [])
    if len(found) > 1:
        real = usual if usual in found else min(found, key=len)
        strays = ", ".join(path for path in found if path != real)
        raise InputError(
            f"{host.name} has a stray copy of {real}: {strays}\n"
            "Move it out of that folder. The kubelet reads every file there, so a copy can silently replace the pod."
        )
    if found:
        return found[0]
    if usual in paths:
        return usual  # damaged; whoever reads it names the cause
    raise NoManifest(
        f"No file in {host.name}:{MANIFESTS} defines the pod kube-system/{component}.\n"
        "labctl needs a control plane of static pods, as kubeadm makes. `labctl doctor` can tell you more."
    )


@cache
def _pod_defined_by(data: bytes) -> str | None:
    try:
        pod = documents.load(data, "a manifest")[0]
        metadata = pod["metadata"]
        return f"{metadata.get('namespace') or 'default'}/{metadata['name']}" if pod["kind"] == "Pod" else None
    except (InputError, LookupError, TypeError, AttributeError):
        return None  # the kubelet passes over such a file too
