"""Finds which file in manifests/ defines which static pod. Like the kubelet, it goes by content, not file name."""

import builtins
from contextlib import suppress
from functools import lru_cache
from typing import Protocol

from msgspec import Struct

from labctl.common.errors import InputError
from labctl.kube.component.descriptor import NAMESPACE
from labctl.kube.component.staticpod import REVISION, StaticPod, read_static_pod
from labctl.kube.encoding import documents
from labctl.targets.base import MANIFESTS, Host, usual_path


class NoManifest(InputError):
    """No file in a host's manifests folder defines the component's static pod."""


class Readable(Protocol):
    """The two methods of Host that are needed to read manifests."""

    def list(self, folder: str) -> builtins.list[str]: ...
    def read(self, path: str) -> bytes | None: ...


class Defined(Struct, frozen=True):
    """The pod that a manifest defines, and labctl's revision annotation on it."""

    pod: str  # namespace/name
    revision: str | None


def listing(host: Readable) -> list[str]:
    """Return the paths that the kubelet reads as manifests: all without a leading dot, whatever their extension."""
    return [f"{MANIFESTS}/{name}" for name in host.list(MANIFESTS) if not name.startswith(".")]


@lru_cache(maxsize=64)
def defined_by(data: bytes) -> Defined | None:
    """Return the pod that a manifest's content defines, or None if the kubelet would ignore the file."""
    with suppress(InputError, LookupError, TypeError, AttributeError):
        pod = documents.load(data, "a manifest")[0]
        metadata = pod["metadata"]
        if pod["kind"] == "Pod":
            key = f"{metadata.get('namespace') or 'default'}/{metadata['name']}"
            return Defined(key, (metadata.get("annotations") or {}).get(REVISION))
    return None


def scan(host: Readable, paths: list[str] | None = None) -> dict[str, list[str]]:
    """Map each pod's `namespace/name` to the files that define it: first its manifest, then any stray copies."""
    pods: dict[str, list[str]] = {}
    for path in listing(host) if paths is None else paths:
        if defined := defined_by(host.read(path) or b""):
            pods.setdefault(defined.pod, []).append(path)
    for pod, found in pods.items():
        usual = usual_path(pod.partition("/")[2])
        found.sort(key=(usual if usual in found else min(found, key=len)).__ne__)
    return pods


def find(host: Host, component: str, paths: list[str] | None = None) -> str:
    """Return the path of a component's manifest. Raise InputError if there is none, or more than one."""
    paths = listing(host) if paths is None else paths
    found = scan(host, paths).get(f"{NAMESPACE}/{component}", [])
    if found[1:]:
        raise InputError(
            f"{host.name} has a stray copy of {found[0]}: {', '.join(found[1:])}\n"
            "Move it out of that folder. The kubelet reads every file there, so a copy can silently replace the pod."
        )
    if found:
        return found[0]
    if usual_path(component) in paths:
        return usual_path(component)  # The file is damaged. The caller reports why when it parses the file.
    raise NoManifest(
        f"No file in {host.name}:{MANIFESTS} defines the pod {NAMESPACE}/{component}.\n"
        "labctl needs a control plane of static pods, such as kubeadm creates. Run `labctl doctor` to check the host."
    )


def static_pods(host: Readable) -> dict[str, StaticPod]:
    """Return the kube-system static pods that the kubelet would run, by name. A stray copy overrides the original."""
    pods = {}
    for path in (path for paths in scan(host).values() for path in paths):
        with suppress(InputError):
            if (pod := read_static_pod(host.read(path) or b"", path)).namespace == NAMESPACE:
                pods[pod.name] = pod
    return pods
