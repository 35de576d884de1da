"""Decodes the cluster's device objects, and detects those that the simulator does not model."""

from typing import TypeVar

from labctl.common.errors import NotModelled
from labctl.kube.cluster import Cluster
from labctl.kube.objects.claims import DEVICE_API
from labctl.kube.objects.fields import FieldError, convert, describe
from labctl.kube.objects.kinds import KINDS, Object

T = TypeVar("T")


def decoded(obj: Object, shape: type[T]) -> T:
    """Decode an object. Users' own objects have been validated, so an unknown field here comes from a newer API."""
    if (version := obj.get("apiVersion") or DEVICE_API) != DEVICE_API:
        raise NotModelled(f"{describe(obj)} is of {version}, and labctl reads only {DEVICE_API}")
    try:
        return convert(obj, shape)
    except FieldError as error:
        raise NotModelled(f"{describe(obj)}: {error}") from None


def check_in_files(cluster: Cluster, kind: str) -> None:
    """Raise NotModelled if the files have no object of this kind, so that the real cluster may have any."""
    if kind in cluster.gaps.kinds:
        raise missing(kind, f"resource claims: the files hold no {kind}")


def missing(kind: str, problem: str) -> NotModelled:
    return NotModelled(f"{problem}. Add the output of `kubectl get -A -o json {KINDS[kind].plural}`")


def check_features(cluster: Cluster, where: str, **used: object) -> None:
    """Raise NotModelled if one of these fields is in use, in a release where its feature is still alpha."""
    for field, value in () if cluster.release.has_device_extensions else used.items():
        if value:
            raise NotModelled(f"{where} has {field}, which is off by default in Kubernetes {cluster.release.name}")
