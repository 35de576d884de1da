"""The devices of a topology's fake nodes, published as a driver would publish them."""

from collections.abc import Sequence
from typing import Annotated

from msgspec import Meta, Struct

from labctl.common.errors import ApiError
from labctl.kube.objects.claims import DEVICE_API, DEVICE_CLASS, SLICE
from labctl.kube.objects.kinds import Object
from labctl.targets.base import Api

LABELS = {"labctl/topology": "devices"}  # marks the objects that a change of topology replaces


class DeviceGroup(Struct, frozen=True):
    """Identical devices on each node of a group. The driver's name is also the name of its DeviceClass."""

    driver: str
    count: Annotated[int, Meta(ge=1, le=128)] = 1
    attributes: dict[str, str] = {}
    capacity: dict[str, str] = {}


def slices(node: str, groups: Sequence[DeviceGroup]) -> list[Object]:
    """Return one ResourceSlice for each driver. Its devices are numbered from 0, in their names and in `index`."""
    by_driver: dict[str, list[Object]] = {}
    for group in groups:
        devices = by_driver.setdefault(group.driver, [])
        devices += [_device(group, index) for index in range(len(devices), len(devices) + group.count)]
    pool = {"name": node, "generation": 1, "resourceSliceCount": 1}
    return [
        _made(SLICE, f"{node}-{driver}", {"driver": driver, "nodeName": node, "pool": pool, "devices": devices})
        for driver, devices in by_driver.items()
    ]


def device_class(driver: str) -> Object:
    return _made(DEVICE_CLASS, driver, {"selectors": [{"cel": {"expression": f'device.driver == "{driver}"'}}]})


def _device(group: DeviceGroup, index: int) -> Object:
    attributes = {"index": {"int": index}} | {name: _attribute(text) for name, text in group.attributes.items()}
    capacity = {name: {"value": size} for name, size in group.capacity.items()}
    device = {"name": f"{group.driver.partition('.')[0]}-{index}", "attributes": attributes}
    return device | ({"capacity": capacity} if capacity else {})


def _attribute(text: str) -> Object:
    if text in ("true", "false"):
        return {"bool": text == "true"}
    return {"int": int(text)} if text.isascii() and text.isdecimal() else {"string": text}


def _made(kind: str, name: str, spec: Object) -> Object:
    return {"apiVersion": DEVICE_API, "kind": kind, "metadata": {"name": name, "labels": dict(LABELS)}, "spec": spec}


def replace_devices(api: Api, objects: Sequence[Object]) -> bool:
    """Replace the last topology's classes and slices with those among `objects`. Return whether anything changed."""
    changed = False
    for kind in (DEVICE_CLASS, SLICE):
        try:
            present = {obj["metadata"]["name"]: obj["spec"] for obj in api.list(kind, labels=LABELS)}
        except ApiError as error:
            if error.status == 404:  # the release is older than 1.34
                return False
            raise
        wanted = {obj["metadata"]["name"]: obj for obj in objects if obj["kind"] == kind}
        right = {name for name, obj in wanted.items() if present.get(name) == obj["spec"]}
        for name in sorted(present.keys() - right):
            api.delete(kind, name)
        for name in sorted(wanted.keys() - right):
            api.create(wanted[name])
        changed |= not len(right) == len(wanted) == len(present)
    return changed
