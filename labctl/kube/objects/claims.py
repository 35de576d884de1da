"""What the scheduler, the controllers and `explain` need to know about ResourceClaims in their JSON form."""

from labctl.kube.objects.kinds import Object, amended

CLAIM, CLAIM_TEMPLATE, SLICE, DEVICE_CLASS = "ResourceClaim", "ResourceClaimTemplate", "ResourceSlice", "DeviceClass"
DEVICE_KINDS = (DEVICE_CLASS, SLICE, CLAIM_TEMPLATE, CLAIM)
DEVICE_API = "resource.k8s.io/v1"

FINALIZER = "resource.kubernetes.io/delete-protection"  # the scheduler adds it to a claim that it allocates
ENTRY_ANNOTATION = "resource.kubernetes.io/pod-claim-name"  # the entry of spec.resourceClaims that a claim was made for
EXTENDED_ANNOTATION = "resource.kubernetes.io/extended-resource-claim"
CLASS_RESOURCE = "deviceclass.resource.kubernetes.io/"  # with a class's name, an extended resource that it backs


def status_of(claim: Object) -> Object:
    return claim.get("status") or {}


def allocated_devices(claim: Object) -> list[Object]:
    """Return the entries of a claim's status.allocation.devices.results."""
    return ((status_of(claim).get("allocation") or {}).get("devices") or {}).get("results") or []


def consumers(claim: Object) -> list[str]:
    """Return the keys of the pods that a claim is reserved for."""
    namespace = claim["metadata"].get("namespace") or "default"
    reserved = status_of(claim).get("reservedFor") or ()
    return [f"{namespace}/{each['name']}" for each in reserved if each["resource"] == "pods"]


def released(claim: Object, pod: str) -> Object:
    """Return a claim without its reservation for the pod with this key.

    The last consumer takes the allocation with it, if the scheduler made that allocation.
    """
    name, finalizers = pod.partition("/")[2], claim["metadata"].get("finalizers") or []
    others = [each for each in status_of(claim)["reservedFor"] if (each["resource"], each["name"]) != ("pods", name)]
    if others or FINALIZER not in finalizers:
        return amended(claim, status={"reservedFor": others or None})
    kept = [each for each in finalizers if each != FINALIZER]
    return amended(claim, metadata={"finalizers": kept or None}) | {"status": {}}
