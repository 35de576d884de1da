"""Adds devices to a generated change: slices for its nodes, and a claim for the pods of some of its workloads."""

import copy

from msgspec.structs import replace

from labctl.conform.changes.cases import ChangeCase
from labctl.conform.changes.workloads import pod_spec_of
from labctl.conform.generate.choices import APPS, Choices, make
from labctl.conform.generate.devices import GPU, selectors
from labctl.kube.objects.controllers import CONTROLLERS
from labctl.kube.objects.kinds import Object

DEVICE_CLASS = make("DeviceClass", "gpu", spec={"selectors": selectors([f'device.driver == "{GPU}"'])})


def with_devices(change: ChangeCase, minor: int) -> ChangeCase:
    dice = Choices(f"devices {change.name}", minor)
    entries = [{"resourceClaimTemplateName": "one"}] * 4 + [{"resourceClaimTemplateName": "two"}]
    entries.append({"resourceClaimName": "shared"})
    # The first app is the subject of the change, and `fresh` is one that the change adds.
    apps = [APPS[0], "fresh", *(app for app in APPS[1:] if dice.chance(0.4))]
    claims = {app: [{"name": "gpu"} | dice.choice(entries)] for app in apps}
    nodes: set[str] = set()

    def equipped(files: list[Object]) -> list[Object]:
        slices, files = [], copy.deepcopy(files)
        for obj in files:
            if (name := obj["metadata"]["name"]) in claims and obj["kind"] in (*CONTROLLERS, "Pod"):
                pod_spec_of(obj)["resourceClaims"] = claims[name]
            elif obj["kind"] == "Node" and name not in nodes:
                nodes.add(name)
                slices.append(_slice(name, dice.pick(0, 1, 2, 2, 3, 4)))
        return slices + files

    first, *later = map(equipped, change.history)
    sources = [
        make("ResourceClaimTemplate", "one", spec={"spec": _asking(1)}),
        make("ResourceClaimTemplate", "two", spec={"spec": _asking(2)}),
        make("ResourceClaim", "shared", spec=_asking(1)),
    ]
    if dice.chance(0.15):
        hard = {"gpu.deviceclass.resource.k8s.io/devices": str(dice.randint(3, 6))}
        sources.append(make("ResourceQuota", "devices", spec={"hard": hard}))
    history = [first + sources, *later]
    return replace(change, name=f"{change.name}-claims", history=history, files=equipped(change.files))


def _slice(node: str, count: int) -> Object:
    pool = {"name": node, "generation": 1, "resourceSliceCount": 1}
    devices = [{"name": f"gpu-{index}"} for index in range(count)]
    return make("ResourceSlice", node, spec={"driver": GPU, "nodeName": node, "pool": pool, "devices": devices})


def _asking(count: int) -> Object:
    return {"devices": {"requests": [{"name": "main", "exactly": {"deviceClassName": "gpu", "count": count}}]}}
