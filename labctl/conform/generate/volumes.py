"""Generates StorageClasses, CSI drivers and their limits, PersistentVolumes, claims and the pods' volumes."""

from labctl.conform.generate.choices import HOST, OLD_ZONE, REGION, ZONE, ZONES, Choices, make, present, requirement
from labctl.conform.generate.placement import node_term
from labctl.kube.objects.kinds import Object

DISK, POOL = DRIVERS = ("disk.test", "pool.test")
SIZES = ("1Gi", "1500M", "5Gi", "10Gi")
LATE = "WaitForFirstConsumer"
BOUND = {"pv.kubernetes.io/bind-completed": "yes"}


class StorageGenerator:
    """Adds volumes to pods, and collects the storage objects that they need in `objects`."""

    def __init__(self, dice: Choices) -> None:
        self.dice = dice
        self.objects = [*self._classes(), *self._drivers()]
        self._claims: list[Object] = []
        self._favourites = ["manual", *dice.some(("manual", "zonal", "pooled", "standard"), 3)]
        self._bound_share = dice.pick(0.1, 0.4, 0.7)
        for _ in range(dice.randint(5, 14)):
            self._volume(dice.pick("manual", *self._favourites), self._spare())

    def mount(self, pod: Object) -> None:
        volumes = [self._source(pod, f"v{index}") for index in range(self.dice.pick(1, 1, 1, 2, 2, 3))]
        # Skip duplicates: a claim mounted twice reserves two volumes, and the next pod would get either one at random.
        pod["spec"]["volumes"] = pod["spec"].get("volumes", []) + [
            {"name": f"v{index}", **source} for index, source in enumerate(volumes) if source not in volumes[:index]
        ]

    def _classes(self) -> list[Object]:
        dice = self.dice
        zones = [{"key": ZONE, "values": dice.some(ZONES)}]
        terms = [zones + dice.pick([], [{"key": "disk", "values": ["ssd"]}]), [{"key": "rack", "values": ["r1"]}]]
        topologies = [{"matchLabelExpressions": term} for term in terms[: dice.pick(1, 1, 2)]]
        default = {"annotations": dice.maybe(0.5, {"storageclass.kubernetes.io/is-default-class": "true"})}
        return [
            make("StorageClass", "manual", provisioner="kubernetes.io/no-provisioner", volumeBindingMode=LATE),
            make("StorageClass", "zonal", provisioner=DISK, volumeBindingMode=LATE, allowedTopologies=topologies),
            make("StorageClass", "pooled", provisioner=POOL, volumeBindingMode=LATE),
            make("StorageClass", "eager", provisioner=DISK),
            make("StorageClass", "standard", metadata=default, provisioner=DISK, volumeBindingMode=LATE),
        ]

    def _drivers(self) -> list[Object]:
        dice = self.dice
        found = [make("CSIDriver", POOL, spec=present(storageCapacity=dice.pick(True, True, True, False, None)))]
        for index in range(dice.randint(0, 4)):
            reach = dice.pick({}, None, *({"matchLabels": {ZONE: zone}} for zone in ZONES))
            sizes: Object = {
                "capacity": dice.maybe(0.9, dice.choice(SIZES)),
                "maximumVolumeSize": dice.maybe(0.3, "2Gi"),
            }
            name = dice.pick("pooled", "pooled", "pooled", "zonal")
            found.append(
                make("CSIStorageCapacity", f"c{index}", "default", storageClassName=name, nodeTopology=reach, **sizes)
            )
        for node in dice.nodes:
            if dice.feature("volume limits", 0.6):
                drivers = [
                    present(name=name, nodeID=node, allocatable=dice.maybe(0.9, {"count": dice.pick(0, 1, 2, 2, 3, 5)}))
                    for name in dice.some(DRIVERS)
                ]
                found.append(make("CSINode", node, spec={"drivers": drivers}))
        return found

    def _source(self, pod: Object, volume: str) -> Object:
        dice = self.dice
        namespace = pod["metadata"]["namespace"]
        if dice.feature("inline disks", 0.1):
            read_only = dice.maybe(0.4, True)
            iscsi = present(targetPortal="127.0.0.1", iqn=f"iqn.2026-01.test:{dice.pick(1, 2)}", lun=dice.pick(0, 1))
            rbd = present(monitors=dice.some(("m1", "m2", "m3")), image="disk", pool=dice.pick(None, "rbd", "fast"))
            # The 1.25.3 scheduler crashes on an rbd volume if a node has no CSINode.
            name, disk = ("rbd", rbd) if dice.minor > 25 and dice.chance(0.5) else ("iscsi", iscsi)
            return {name: disk | present(readOnly=read_only)}
        if dice.chance(0.05):
            return dice.pick({"emptyDir": {}}, {"csi": {"driver": DISK}})
        if dice.feature("ephemeral volumes", 0.1):
            self._ephemeral_claim(pod, volume)
            return {"ephemeral": {"volumeClaimTemplate": {"spec": self._claim_spec("standard")}}}
        shared = [claim["metadata"]["name"] for claim in self._claims if claim["metadata"]["namespace"] == namespace]
        if shared and dice.feature("shared claims", 0.3):
            name = dice.choice(shared)
        else:
            # Claim names repeat across namespaces on purpose.
            name = f"claim-{len(shared)}"
            if self._broken(0.03):
                return {"persistentVolumeClaim": {"claimName": "missing"}}
            self._claims.append(self._claim(name, namespace))
        return {"persistentVolumeClaim": {"claimName": name}}

    def _ephemeral_claim(self, pod: Object, volume: str) -> None:
        """Add the claim for an ephemeral volume.

        On 1.25, a pending pod never owns its claim: setting the owner's UID needs a scheduling gate, which 1.25 lacks.
        """
        name, bound = pod["metadata"]["name"], "nodeName" in pod["spec"]
        owned = bound or (self.dice.minor > 25 and self.dice.chance(0.85))
        if self.dice.chance(0.95 if owned else 0.5):
            claim = self._claim(f"{name}-{volume}", pod["metadata"]["namespace"])
            owner = {"apiVersion": "v1", "kind": "Pod", "name": name, "controller": True}
            claim["metadata"] |= present(ownerReferences=[owner] if owned else None)

    def _modes(self) -> list[str]:
        if self.dice.minor > 25 and self.dice.feature("ReadWriteOncePod", 0.2):
            return ["ReadWriteOncePod"]
        return self.dice.pick(*[["ReadWriteOnce"]] * 6, ["ReadWriteMany"], ["ReadWriteOnce", "ReadOnlyMany"])

    def _claim_spec(self, storage_class: str | None) -> Object:
        return present(
            accessModes=self._modes(),
            resources={"requests": {"storage": self.dice.pick("1Gi", *SIZES)}},
            storageClassName=storage_class,
            volumeMode=self.dice.maybe(0.08, self.dice.pick("Block", "Filesystem")),
            selector=self.dice.maybe(0.1, {"matchLabels": {"speed": "fast"}}),
            volumeAttributesClassName=self.dice.maybe(0.04, "gold"),
        )

    def _broken(self, probability: float) -> bool:
        return self.dice.feature("broken storage", probability)

    def _claim(self, name: str, namespace: str) -> Object:
        dice = self.dice
        storage_class = dice.pick(None, "eager", "", "unknown") if self._broken(0.1) else dice.choice(self._favourites)
        claim = make("PersistentVolumeClaim", name, namespace, spec=self._claim_spec(storage_class))
        reference = {"name": name, "namespace": namespace}
        if dice.chance(self._bound_share):
            volume = "gone" if self._broken(0.05) else self._volume(storage_class, {"claimRef": reference}, "Bound")
            claim["spec"]["volumeName"] = volume
            claim["metadata"] |= {} if self._broken(0.04) else {"annotations": BOUND}
            claim["status"] = {"phase": "Lost" if self._broken(0.03) else "Bound"}
        elif dice.chance(0.1):
            claim["metadata"]["annotations"] = {"volume.kubernetes.io/selected-node": dice.choice(dice.nodes)}
        elif dice.chance(0.12):
            self._volume(storage_class, {"claimRef": reference | present(uid=dice.maybe(0.3, "earlier"))})
        elif dice.chance(0.05):
            claim["metadata"]["annotations"] = {"volume.beta.kubernetes.io/storage-class": "manual"}
        if self._broken(0.02):
            claim["metadata"]["deletionTimestamp"] = "2026-01-02T00:00:00Z"
        self.objects.append(claim)
        return claim

    def _spare(self) -> Object:
        return present(
            volumeMode=self.dice.maybe(0.1, "Block"),
            claimRef=self.dice.maybe(0.08, {"name": "other", "namespace": "default"}),
        )

    def _reach(self) -> Object:
        """Return a PersistentVolume's source and node affinity."""
        dice = self.dice
        hosts = {"matchExpressions": [requirement(HOST, "In", dice.some([*dice.nodes, "gone"], 3))]}
        zones = {"matchExpressions": [requirement(ZONE, "In", dice.some(ZONES))]}
        terms = dice.pick(None, None, [hosts], [hosts], [zones], [hosts, zones], [node_term(dice)])
        csi = {"csi": {"driver": dice.pick(DISK, *DRIVERS), "volumeHandle": f"h{dice.randint(0, 20)}"}}
        csi |= present(volumeAttributesClassName=dice.maybe(0.08, "gold"))
        source = dice.pick(csi, csi, csi, {"local": {"path": "/data"}} if terms else {"hostPath": {"path": "/data"}})
        return source | present(nodeAffinity=terms and {"required": {"nodeSelectorTerms": terms}})

    def _zones(self) -> str:
        return self.dice.pick("a", "b", "c", "a__b", "b__c", "a____b")

    def _volume(self, storage_class: str | None, extra: Object, phase: str = "Available") -> str:
        dice = self.dice
        index = len(self.objects)
        name = f"pv-{index:03}"
        labels = present(speed=dice.maybe(0.5, "fast"))
        if dice.feature("volume zones", 0.35):
            zones = self._zones()
            labels |= dict(dice.some([(ZONE, zones), (OLD_ZONE, zones), (REGION, "east")]))
        # No two are the same size, since the scheduler would choose between them at random.
        size = {"storage": f"{dice.pick(1100, 2000, 6000, 11000) + index}Mi"}
        spec = present(capacity=size, accessModes=self._modes(), storageClassName=storage_class)
        metadata = present(labels=labels or None, deletionTimestamp=dice.maybe(0.03, "2026-01-02T00:00:00Z"))
        status = {"phase": dice.pick("Released", "Pending") if dice.chance(0.06) else phase}
        volume = make("PersistentVolume", name, None, metadata, spec=spec | self._reach() | extra, status=status)
        self.objects.append(volume)
        if dice.feature("attachments", 0.25):
            attached = {"attacher": DISK, "nodeName": dice.choice(dice.nodes), "source": {"persistentVolumeName": name}}
            self.objects.append(make("VolumeAttachment", name, spec=attached))
        return name
