"""Applies Pod Security admission to the pods that controllers create."""

from collections.abc import Iterable

from labctl.cluster.api.owners import controller_of
from labctl.kube.cluster import Cluster
from labctl.kube.objects.controllers import DIGEST, UNKNOWN_DIGEST
from labctl.kube.objects.fields import FieldError
from labctl.kube.objects.kinds import Object
from labctl.kube.pod_security.standard import SecurityStandard
from labctl.kube.validation.errors import forbidden

CANNOT_TELL = "its namespace enforces restricted Pod Security, and the files do not have its pods' securityContext"


def admit(cluster: Cluster, pod: Object, names: Iterable[str]) -> bool:
    """Raise the API server's refusal of the first of these pods, if they break their namespace's standard.

    Return False if that cannot be judged. The restricted level requires fields that older snapshots drop, and that
    labctl does not keep of running pods.
    """
    metadata = pod["metadata"]
    if not (standard := SecurityStandard.of(cluster.namespace_labels(metadata.get("namespace") or "default"))):
        return True
    from_old_snapshot = metadata.get("annotations", {}).get(DIGEST) == UNKNOWN_DIGEST
    is_partial = from_old_snapshot or cluster.inferred[controller_of(pod)].assumed
    checked = standard._replace(level="baseline") if is_partial else standard
    try:
        checked.admit(pod, cluster.release)
    except FieldError as error:
        for name in names:
            raise forbidden("Pod", name, error) from None
    return checked == standard
