"""Chooses the Kubernetes release to simulate: from --kube-version, a snapshot, the nodes, or else the default."""

from collections.abc import Iterable, Iterator
from typing import Any

import msgspec

from labctl.analysis.inputs.files import File
from labctl.analysis.inputs.snapshot_file import Header
from labctl.common.errors import InputError
from labctl.common.progress import Progress
from labctl.kube.objects.types import Loose
from labctl.kube.versions import releases
from labctl.kube.versions.releases import Release


class _NodeInfo(Loose, frozen=True):
    kubelet_version: str = ""


class _Status(Loose, frozen=True):
    node_info: _NodeInfo = _NodeInfo()


class _Node(Loose, frozen=True, tag_field="kind", tag="Node"):
    """The part of a Node that holds its kubelet's version.

    Another kind fails to decode, but an object with no kind, such as an item of a NodeList, is accepted.
    """

    status: _Status = _Status()


_decode_node = msgspec.json.Decoder(_Node).decode


def release_of(asked: str | None, taken: Header | None, given: Iterable[File], progress: Progress) -> Release:
    """Return the release to simulate, with the snapshot's feature gates, and report any assumption to the user."""
    if asked:
        release = releases.named(asked)
    elif taken:
        release = releases.nearest(taken.kube_version)
        if release.proved and taken.kube_version != release.version:
            progress.note(f"The snapshot is of {taken.kube_version}. labctl simulates the nearest, {release.version}.")
    else:
        release = _of_kubelets(given, progress)
    if release.caveat:
        progress.note(release.caveat)
    return release.with_gates(taken.feature_gates if taken else {})


def _of_kubelets(given: Iterable[File], progress: Progress) -> Release:
    """Return the newest kubelet's release. A kubelet may be older than its control plane but never newer."""
    found, documents = [], [document for file in given if file.may_have_kubelets for document in file.documents]
    for version in sorted(set(_kubelet_versions(documents)) - {""}):
        try:
            found.append(releases.nearest(version))
        except InputError:
            progress.note(f"A node's kubeletVersion, {version}, is not a Kubernetes version, and is ignored.")
    return max(found, key=lambda release: (release.minor, release.patch), default=releases.DEFAULT)


def _kubelet_versions(documents: Iterable[Any]) -> Iterator[str]:
    """Yield each node's kubeletVersion, without decoding its other fields. Malformed objects are reported later."""
    for document in documents:
        if type(document) is not msgspec.Raw:
            items = document.get("items") if isinstance(document, dict) else document
            if isinstance(items, list):
                yield from _kubelet_versions(items)
                continue
        try:
            node = _decode_node(document) if type(document) is msgspec.Raw else msgspec.convert(document, _Node)
        except msgspec.DecodeError:
            continue
        yield node.status.node_info.kubelet_version
