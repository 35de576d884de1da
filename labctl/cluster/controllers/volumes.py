"""The PersistentVolume controller: it binds claims to volumes, asks for new ones, and releases old ones."""

from collections import defaultdict, deque
from collections.abc import Callable

import msgspec

from labctl.cluster.api.store import Store
from labctl.cluster.controllers.base import annotations_of
from labctl.cluster.latency import PROVISIONING
from labctl.kube.objects.fields import convert
from labctl.kube.objects.kinds import Object, Ref, amended
from labctl.kube.objects.storage import (
    BIND_COMPLETED,
    NO_PROVISIONER,
    SELECTED_NODE,
    Claim,
    StorageClass,
    Volume,
    claim_ref,
    class_name,
)

CLAIM, VOLUME = "PersistentVolumeClaim", "PersistentVolume"
PROVISIONER = "volume.kubernetes.io/storage-provisioner"


class VolumeController:
    """Binds claims, and calls `provision` for each new request for a volume.

    A claim that was already waiting for its provisioner in the input keeps waiting.
    """

    def __init__(self, store: Store, provision: Callable[[str], None]) -> None:
        self._store, self._cluster, self._provision = store, store.cluster, provision
        self._reserved: dict[str, dict[str, None]] = defaultdict(dict)  # the volumes that name each claim's key
        self._free: dict[str, dict[str, None]] = defaultdict(dict)  # by class
        self._suitable: dict[tuple[str, bytes], deque[Volume]] = {}  # by a claim's class and spec, the best first
        self._indexed = False
        self._provisioning_time = store.clock.latencies.draw(PROVISIONING)
        store.controllers[CLAIM] = self._sync
        store.on_kind[CLAIM].append(self._claim_changed)
        store.on_kind[VOLUME].append(self._volume_changed)
        store.on_kind["StorageClass"].append(lambda *_: store.clock.soon(self._sync_all, ""))

    def start(self) -> None:
        """Bind the claims that came unbound, where their volumes exist already."""
        for key in self._unbound():
            self._sync(key)

    def _sync_all(self, _: str) -> None:
        for key in self._unbound():
            self._store.clock.soon(self._sync, key)

    def _unbound(self) -> list[str]:
        claims = self._cluster.objects[CLAIM]
        return [key for key, claim in claims.items() if BIND_COMPLETED not in annotations_of(claim)]

    def _sync(self, key: str) -> None:
        claim = self._cluster.get(CLAIM, key, Claim)
        if claim is None or claim.bound or claim.metadata.deletion_timestamp:
            return
        name = class_name(claim, self._cluster.typed("StorageClass", StorageClass))
        storage_class = self._cluster.get("StorageClass", name, StorageClass)
        waits = storage_class is not None and storage_class.waits
        if volume := self._match(claim, name, waits):
            self._bind(claim, volume)
        elif (
            storage_class
            and storage_class.provisioner != NO_PROVISIONER
            and not claim.spec.volume_name
            and (not waits or SELECTED_NODE in claim.metadata.annotations)
            and PROVISIONER not in claim.metadata.annotations
        ):
            self._annotate(key, {PROVISIONER: storage_class.provisioner})
            self._store.clock.after(self._provisioning_time, self._provision, key)

    def _match(self, claim: Claim, storage_class: str, waits: bool) -> Volume | None:
        """Return the volume that the claim names, or that is reserved for it, or else the smallest suitable volume."""
        self._index()
        names = [claim.spec.volume_name] if claim.spec.volume_name else list(self._reserved[claim.key])
        for volume in filter(None, (self._cluster.get(VOLUME, name, Volume) for name in names)):
            held_by = volume.spec.claim_ref
            if held_by is None:
                if volume.serves(claim, storage_class):
                    return volume
            elif held_by.key == claim.key and held_by.uid in ("", claim.metadata.uid):
                if volume.size < claim.size or volume.status.phase == "Released":
                    continue
                return volume
        if waits or claim.spec.volume_name:
            return None
        return self._smallest(claim, storage_class)

    def _smallest(self, claim: Claim, storage_class: str) -> Volume | None:
        """Return the smallest free volume that suits the claim.

        Claims with the same spec share one sorted list, which is rebuilt when another volume becomes free.
        """
        free, same_spec = self._free[storage_class], (storage_class, msgspec.json.encode(claim.spec))
        if same_spec not in self._suitable:
            volumes = filter(None, (self._cluster.get(VOLUME, name, Volume) for name in free))
            found = [each for each in volumes if each.serves(claim, storage_class) and each.selected_by(claim)]
            random = self._store.random.random
            self._suitable[same_spec] = deque(sorted(found, key=lambda v: (len(v.spec.access_modes), v.size, random())))
        suitable = self._suitable[same_spec]
        while suitable and suitable[0].metadata.name not in free:
            suitable.popleft()
        return suitable[0] if suitable else None

    def _bind(self, claim: Claim, volume: Volume) -> None:
        objects, name = self._cluster.objects, volume.metadata.name
        stored = objects[VOLUME][name]
        self._store.put(amended(stored, spec={"claimRef": claim_ref(claim)}, status={"phase": "Bound"}))
        status = {
            "phase": "Bound",
            "accessModes": stored["spec"]["accessModes"],
            "capacity": stored["spec"]["capacity"],
        }
        annotations = {"annotations": claim.metadata.annotations | {BIND_COMPLETED: "yes"}}
        self._store.put(
            amended(objects[CLAIM][claim.key], metadata=annotations, spec={"volumeName": name}, status=status)
        )

    def _annotate(self, key: str, annotations: Object) -> None:
        claim = self._cluster.objects[CLAIM][key]
        self._store.put(amended(claim, metadata={"annotations": annotations_of(claim) | annotations}))

    def _index(self) -> None:
        if not self._indexed:
            self._indexed = True
            for name, volume in self._cluster.objects[VOLUME].items():
                self._file(name, volume, present=True)

    def _file(self, name: str, obj: Object, *, present: bool) -> None:
        volume = convert(obj, Volume)
        held_by = volume.spec.claim_ref
        group = self._reserved[held_by.key] if held_by else self._free[volume.storage_class]
        group.update({name: None}) if present else group.pop(name, None)
        if present and not held_by:
            self._suitable.clear()

    def _volume_changed(self, name: str, old: Object | None, new: Object | None) -> None:
        for obj, present in ((old, False), (new, True)):
            if obj and self._indexed:
                self._file(name, obj, present=present)
        if volume := self._cluster.get(VOLUME, name, Volume):
            held_by = volume.spec.claim_ref
            self._store.clock.soon(*((self._sync, held_by.key) if held_by else (self._sync_all, "")))

    def _claim_changed(self, key: str, old: Object | None, new: Object | None) -> None:
        if old and not new and (name := old["spec"].get("volumeName")):
            self._store.clock.soon(self._release, name)

    def _release(self, name: str) -> None:
        if volume := self._cluster.objects[VOLUME].get(name):
            if volume["spec"].get("persistentVolumeReclaimPolicy") == "Delete":
                self._store.delete(Ref(VOLUME, name))
            else:
                self._store.put(amended(volume, status={"phase": "Released"}))
