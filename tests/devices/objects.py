"""Small device objects."""

from tests.scheduler.build import controller, make, pod

DRIVER = "gpu.example.test"
MINE = f'device.attributes["{DRIVER}"]'


def selectors(*expressions):
    return [{"cel": {"expression": each}} for each in expressions]


def device_class(name="gpu", **spec):
    return make("DeviceClass", name, spec={"selectors": selectors(f'device.driver == "{DRIVER}"'), **spec})


def device(index, model="a100", **fields):
    attributes = {"model": {"string": model}, "index": {"int": index}, "driverVersion": {"version": "1.10.0"}}
    return {"name": f"gpu-{index}", "attributes": attributes, "capacity": {"memory": {"value": "40Gi"}}, **fields}


def gpus(node, devices=1, name=None, slices=1, **spec):
    devices = [device(index) for index in range(devices)] if isinstance(devices, int) else devices
    pool = {"name": node, "generation": 1, "resourceSliceCount": slices}
    return make(
        "ResourceSlice",
        name or node,
        spec={"driver": DRIVER, "nodeName": node, "pool": pool, "devices": devices, **spec},
    )


def request(*expressions, name="main", **fields):
    return {"name": name, "exactly": {"deviceClassName": "gpu", "selectors": selectors(*expressions), **fields}}


def claim(name, *requests, **devices):
    return make("ResourceClaim", name, spec={"devices": {"requests": list(requests or [request()]), **devices}})


def template(*requests):
    return make("ResourceClaimTemplate", "gpus", spec={"spec": claim("", *requests)["spec"]})


def user(name, claim_name=None, **spec):
    return pod(name, "100m", resourceClaims=[{"name": "gpu", "resourceClaimName": claim_name or name}], **spec)


def workload(replicas, kind="Deployment", **spec):
    claims = [{"name": "gpu", "resourceClaimTemplateName": "gpus"}]
    return controller(kind, "train", {"resourceClaims": claims}, replicas=replicas, **spec)


def allocated(cluster):
    """The devices of each claim that has any, as POOL/DEVICE."""
    return {
        key.partition("/")[2]: [f"{each['pool']}/{each['device']}" for each in allocation["devices"]["results"]]
        for key, obj in cluster.objects["ResourceClaim"].items()
        if (allocation := obj.get("status", {}).get("allocation"))
    }
