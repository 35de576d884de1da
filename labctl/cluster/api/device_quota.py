"""What a ResourceClaim counts for in a ResourceQuota."""

from collections import Counter

from labctl.kube.cluster import Cluster
from labctl.kube.devices.types import MOST_DEVICES_PER_CLAIM, ResourceClaim
from labctl.kube.objects.claims import CLASS_RESOURCE, DEVICE_CLASS, EXTENDED_ANNOTATION
from labctl.kube.objects.fields import FieldError, convert
from labctl.kube.objects.kinds import Object


def device_usage(obj: Object, cluster: Cluster) -> Counter[str]:
    """Return the most devices of each class that the claim could get, by the names that a quota gives them."""
    try:
        claim = convert(obj, ResourceClaim)
    except FieldError:  # it is of an API version that labctl does not model, which its pods report
        return Counter()
    by_class: Counter[str] = Counter()
    for request in claim.spec.devices.requests:
        most: Counter[str] = Counter()
        for each in request.queries().values():
            count = MOST_DEVICES_PER_CLAIM if each.allocation_mode == "All" else each.count or 1
            most |= Counter({each.device_class_name: count})
        by_class += most
    usage = Counter({f"{name}.deviceclass.resource.k8s.io/devices": count for name, count in by_class.items()})
    # The devices also count as the extended resources that their class backs, unless the pod's own request does.
    if cluster.release.devices_back_extended_resources and EXTENDED_ANNOTATION not in claim.metadata.annotations:
        for name, count in by_class.items():
            explicit = (cluster.objects[DEVICE_CLASS].get(name, {}).get("spec") or {}).get("extendedResourceName")
            usage.update({f"requests.{each}": count for each in (CLASS_RESOURCE + name, explicit) if each})
    return usage
