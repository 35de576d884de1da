"""Evicts the pods whose devices get a NoExecute taint, as the device taint eviction controller does from 1.36."""

import math
from functools import partial

from labctl.cluster.api.store import Store
from labctl.cluster.controllers.nodes import tolerated_for
from labctl.kube.objects import claims
from labctl.kube.objects.claims import CLAIM, SLICE
from labctl.kube.objects.fields import convert
from labctl.kube.objects.kinds import Object
from labctl.kube.objects.types import Taint, Toleration


class DeviceTaintController:
    """Reacts to changes of slices. A pod is not evicted for a taint that its device already had in the input."""

    def __init__(self, store: Store) -> None:
        self._store, self._cluster = store, store.cluster
        if self._cluster.release.has_device_extensions:
            store.on_kind[SLICE].append(self._slice_changed)

    def start(self) -> None:
        """Do nothing, because only later changes evict pods."""

    def _slice_changed(self, key: str, old: Object | None, new: Object | None) -> None:
        if new and _evicting(new) != (_evicting(old) if old else {}):
            for seconds in {seconds for seconds, _ in self._affected(key).values()}:
                self._store.clock.after(seconds, partial(self._evict, seconds), key)

    def _evict(self, elapsed: float, key: str) -> None:
        for pod, (seconds, taint) in self._affected(key).items():
            if seconds <= elapsed and pod in self._cluster.pods:
                self._store.disrupt(self._cluster.pods[pod], "taint", taint)

    def _affected(self, key: str) -> dict[str, tuple[float, str]]:
        """Return the pods that must leave the slice's devices, each with the seconds that it has and the taint."""
        tainted = _evicting(obj) if (obj := self._cluster.objects[SLICE].get(key)) else {}
        found: dict[str, tuple[float, str]] = {}
        for claim in self._cluster.objects[CLAIM].values() if tainted else ():
            for each in claims.allocated_devices(claim):
                taints = tainted.get((each["driver"], each["pool"], each["device"]), [])
                limit = tolerated_for(convert(each.get("tolerations") or [], list[Toleration]), taints)
                for pod in claims.consumers(claim) if limit.seconds < math.inf else ():
                    found[pod] = min(limit, found.get(pod, limit))
        return found


def _evicting(obj: Object) -> dict[tuple[str, str, str], list[Taint]]:
    """Return the NoExecute taints of a slice's devices, by driver, pool and device."""
    spec = obj["spec"]
    return {
        (spec["driver"], spec["pool"]["name"], device["name"]): convert(taints, list[Taint])
        for device in spec.get("devices") or ()
        if (taints := [each for each in device.get("taints") or () if each.get("effect") == "NoExecute"])
    }
