"""The claim that kube-scheduler makes for a pod's extended resources, on a node where a DeviceClass provides them."""

from collections.abc import Mapping

from labctl.kube.devices.types import DeviceClaim, DeviceRequest, ExactRequest
from labctl.kube.objects.claims import CLAIM, DEVICE_API, EXTENDED_ANNOTATION
from labctl.kube.objects.fields import plain
from labctl.kube.objects.kinds import Object
from labctl.kube.objects.quantity import value
from labctl.kube.objects.types import PodSpec

UNNAMED = "<extended-resources>"  # the claim's name in errors, since it is created only at PreBind


def claim_for(spec: PodSpec, classes: Mapping[str, str]) -> DeviceClaim:
    """Return one request for each container and resource. `classes` has the name of each resource's class.

    An ordinary init container uses the devices of the containers that start after it, so one request covers what the
    neediest of them lacks.
    """
    containers, requests = (*spec.init_containers, *spec.containers), []
    lasting = [index >= len(spec.init_containers) or each.is_sidecar for index, each in enumerate(containers)]
    for resource, device_class in classes.items():
        asked = [value(each.resources.requests.get(resource, 0)) for each in containers]
        counts = {index: count for index, count in enumerate(asked) if lasting[index]}
        lacking = {
            index: count - sum(other for later, other in counts.items() if later > index)
            for index, count in enumerate(asked)
            if not lasting[index]
        }
        if lacking:
            neediest = max(lacking, key=lacking.__getitem__)
            counts[neediest] = lacking[neediest]
        for index, count in counts.items():
            if count > 0:
                name = f"container-{index}-request-{sorted(containers[index].resources.requests).index(resource)}"
                requests.append(DeviceRequest(name, ExactRequest(device_class_name=device_class, count=count)))
    return DeviceClaim(tuple(sorted(requests, key=lambda request: request.name)))


def claim_key(pod: str) -> str:
    return f"{pod}-extended-resources"


def claim_object(pod: str, claim: DeviceClaim) -> Object:
    """Return the ResourceClaim to create for the pod with this key."""
    namespace, _, name = claim_key(pod).partition("/")
    owner = {"apiVersion": "v1", "kind": "Pod", "name": pod.partition("/")[2], "controller": True}
    metadata = {"name": name, "namespace": namespace, "annotations": {EXTENDED_ANNOTATION: "true"}}
    return {
        "apiVersion": DEVICE_API,
        "kind": CLAIM,
        "metadata": metadata | {"ownerReferences": [owner]},
        "spec": {"devices": plain(claim)},
    }
