"""Finds a pod's claims, and says why the pod must wait if one is missing."""

from typing import Any

from labctl.kube.cluster import Cluster
from labctl.kube.objects.claims import CLAIM, CLAIM_TEMPLATE
from labctl.kube.objects.pods import Template
from labctl.scheduler.devices.claim_tracker import ClaimTracker
from labctl.scheduler.devices.reading import check_in_files


def tracker_of(cluster: Cluster, shared: dict[Any, Any]) -> ClaimTracker:
    """Return a scheduler's tracker, up to date. `shared` is the state that its plugins share."""
    tracker: ClaimTracker = shared.get(ClaimTracker) or shared.setdefault(ClaimTracker, ClaimTracker(cluster))
    return tracker.sync()


def claim_keys(pod: Template, cluster: Cluster, tracker: ClaimTracker) -> list[str] | str:
    """Return the keys of the pod's claims, or kube-scheduler's reason for keeping the pod out of its queue."""
    keys = []
    for entry in pod.spec.resource_claims:
        if (key := tracker.claim_key(pod, entry)) is None:
            check_in_files(cluster, CLAIM_TEMPLATE)
            return f'pod "{pod.namespace}/{pod.name}": ResourceClaim not created yet'
        if (claim := tracker.claims.get(key)) is None:
            check_in_files(cluster, CLAIM)
            return f'could not find ResourceClaim "{key}"'
        if claim.metadata.deletion_timestamp:
            return f'resourceclaim "{claim.metadata.name}" is being deleted'
        keys.append(key)
    return keys
