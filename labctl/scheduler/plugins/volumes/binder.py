"""VolumeBinding's PreBind step: ask for a pod's claims to be bound, and wait for the PersistentVolume controller."""

from collections.abc import Sequence

from labctl.kube.cluster import Cluster
from labctl.kube.objects.storage import SELECTED_NODE, Claim, claim_ref
from labctl.scheduler.effects import PatchObject
from labctl.scheduler.framework.interface import Status, WaitUntil, error
from labctl.scheduler.plugins.volumes.index import AssumedBindings, reference

CLAIM = "PersistentVolumeClaim"


def bind_claims(claims: Sequence[Claim], assumed: AssumedBindings, timeout: float) -> WaitUntil:
    """Return the patches that carry out what Reserve chose for these claims, with the wait until all are bound."""
    patches, selected_nodes = [], {}
    for claim in claims:
        if volume := assumed.by_claim.get(reference(claim)):
            patches.append(_set_claim_ref(volume, claim))
        elif node := assumed.node_for(claim):
            patches.append(_select_node(claim, node))
            selected_nodes[claim.key] = node

    def all_bound(cluster: Cluster) -> bool | Status:
        bound = True
        for key in (claim.key for claim in claims):
            if (current := cluster.get(CLAIM, key, Claim)) is None:
                return _failure(f'failed to check binding: could not find v1.PersistentVolumeClaim "{key}"')
            if (node := selected_nodes.get(key)) and current.metadata.annotations.get(SELECTED_NODE, node) != node:
                return _failure(f'provisioning failed for PVC "{current.metadata.name}"')
            bound &= current.bound
        return bound

    return WaitUntil(all_bound, timeout, _failure("context deadline exceeded"), tuple(patches))


def _failure(problem: str) -> Status:
    return error(f"binding volumes: {problem}")


def _set_claim_ref(volume: str, claim: Claim) -> PatchObject:
    """Return the patch that reserves an existing volume for the claim, unless the volume has a claim by then."""
    patch = {
        "metadata": {"annotations": {"pv.kubernetes.io/bound-by-controller": "yes"}},
        "spec": {"claimRef": claim_ref(claim)},
    }
    return PatchObject("PersistentVolume", volume, patch, unless_set=("spec", "claimRef"))


def _select_node(claim: Claim, node: str) -> PatchObject:
    """Return the patch that asks for a volume to be provisioned for the node, unless a node is selected by then."""
    patch = {"metadata": {"annotations": {SELECTED_NODE: node}}}
    return PatchObject(CLAIM, claim.key, patch, claim.metadata.uid, ("metadata", "annotations", SELECTED_NODE))
