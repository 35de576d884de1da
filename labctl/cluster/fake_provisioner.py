"""A fake volume provisioner for every StorageClass of the simulated cluster."""

import zlib

from labctl.cluster.api.store import Store
from labctl.cluster.controllers.volumes import CLAIM, VOLUME
from labctl.kube.migration import IN_TREE
from labctl.kube.objects.kinds import Object
from labctl.kube.objects.storage import SELECTED_NODE, Claim, CsiNode, StorageClass, Volume, claim_ref, class_name
from labctl.kube.objects.types import ZONE


class FakeProvisioner:
    """Creates a volume for every claim that asks, with node affinity for the topology of the selected node."""

    def __init__(self, store: Store) -> None:
        self._store, self._cluster = store, store.cluster
        self._keys: dict[str, list[str]] = {}

    def provision(self, key: str) -> None:
        classes, claim = self._cluster.typed("StorageClass", StorageClass), self._cluster.get(CLAIM, key, Claim)
        if claim is None or claim.bound or (storage_class := classes.get(class_name(claim, classes))) is None:
            return
        name = f"pvc-{claim.metadata.uid or format(zlib.crc32(key.encode()), '08x')}"
        while name in self._cluster.objects[VOLUME]:
            name += "-1"
        stored_class = self._cluster.objects["StorageClass"][storage_class.metadata.name]
        spec = {
            "accessModes": sorted(claim.spec.access_modes),
            "capacity": {"storage": claim.spec.resources.requests["storage"]},
            "claimRef": claim_ref(claim),
            "csi": {"driver": _driver(storage_class), "volumeHandle": name},
            "persistentVolumeReclaimPolicy": stored_class.get("reclaimPolicy") or "Delete",
            "storageClassName": storage_class.metadata.name,
            "volumeMode": claim.spec.volume_mode,
        }
        if topology := self._topology(claim, storage_class):
            expressions = [{"key": label, "operator": "In", "values": [value]} for label, value in topology.items()]
            spec["nodeAffinity"] = {"required": {"nodeSelectorTerms": [{"matchExpressions": expressions}]}}
        self._store.put({"apiVersion": "v1", "kind": VOLUME, "metadata": {"name": name}, "spec": spec})

    def _topology(self, claim: Claim, storage_class: StorageClass) -> Object:
        """Return the labels and values that a node must have to use the claim's new volume."""
        if node := self._cluster.nodes.get(claim.metadata.annotations.get(SELECTED_NODE, "")):
            return {
                key: node.labels[key] for key in self._topology_keys(node.name, storage_class) if key in node.labels
            }
        if not storage_class.allowed_topologies:
            return {}
        term = self._store.random.choice(storage_class.allowed_topologies)
        return {
            each.key: self._store.random.choice(each.values) for each in term.match_label_expressions if each.values
        }

    def _topology_keys(self, node: str, storage_class: StorageClass) -> list[str]:
        """Return the node labels that a new volume is tied to.

        They are the keys that the CSI driver registered on the node, or else the keys of the class's other volumes, or
        else the zone.
        """
        csi_node, name = self._cluster.get("CSINode", node, CsiNode), storage_class.metadata.name
        for driver in csi_node.spec.drivers if csi_node else ():
            if driver.name == _driver(storage_class) and driver.topology_keys:
                return list(driver.topology_keys)
        if name not in self._keys:
            volumes = self._cluster.typed(VOLUME, Volume).values()
            terms = next((each.terms for each in volumes if each.storage_class == name and each.terms), None)
            self._keys[name] = [each.key for each in terms[0].match_expressions] if terms else [ZONE]
        return self._keys[name]


def _driver(storage_class: StorageClass) -> str:
    in_tree = IN_TREE.get(storage_class.provisioner)
    return in_tree.driver if in_tree else storage_class.provisioner
