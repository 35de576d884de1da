"""Generates in-tree cloud disks, for nodes that have migrated them to CSI and for nodes that have not."""

from typing import NamedTuple

from labctl.conform.generate.choices import OLD_ZONE, REGION, ZONE, ZONES, Choices, make, present, requirement
from labctl.conform.generate.volumes import StorageGenerator
from labctl.kube.objects.kinds import Object

OLD_REGION = "failure-domain.beta.kubernetes.io/region"


class Cloud(NamedTuple):
    """One cloud's disk type. These facts repeat the simulator's table on purpose, so that a mistake there is caught."""

    source: str
    plugin: str
    driver: str
    zone_key: str
    default_limits: tuple[int, ...] = ()


CLOUDS = (
    Cloud("awsElasticBlockStore", "aws-ebs", "ebs.csi.aws.com", "topology.ebs.csi.aws.com/zone", (25, 39)),
    Cloud("gcePersistentDisk", "gce-pd", "pd.csi.storage.gke.io", "topology.gke.io/zone", (16,)),
    Cloud("azureDisk", "azure-disk", "disk.csi.azure.com", "topology.disk.csi.azure.com/zone", (16,)),
    Cloud("cinder", "cinder", "cinder.csi.openstack.org", "topology.cinder.csi.openstack.org/zone"),
    Cloud("portworxVolume", "portworx-volume", "pxd.portworx.com", "topology.portworx.io/zone"),
)


class CloudStorage(StorageGenerator):
    """Generates storage with cloud disks. It also adds the cloud's labels to the nodes, and volume limits to some."""

    def __init__(self, dice: Choices, nodes: list[Object]) -> None:
        self._clouds = dice.some(CLOUDS)
        # The 1.25.3 scheduler crashes on a pod's own cloud disk if a node has no CSINode.
        self._with_csi_node = [node for node in dice.nodes if dice.chance(0.7)]
        if dice.minor == 25 and dice.chance(0.6):
            self._with_csi_node = dice.nodes
        self._inline = dice.minor > 25 or self._with_csi_node == dice.nodes
        super().__init__(dice)
        for node in nodes:
            self._equip(node)

    def mount(self, pod: Object) -> None:
        super().mount(pod)
        cloud = self._clouds[0]
        if self._inline and cloud.default_limits and self.dice.feature("many disks", 0.08):
            count = self.dice.choice(cloud.default_limits) - self.dice.randint(0, 2)
            pod["spec"]["volumes"] += [{"name": f"m{at}", **self._disk(cloud, 100 + at)} for at in range(count)]

    def _equip(self, node: Object) -> None:
        dice, labels = self.dice, node["metadata"]["labels"]
        kind = dice.pick("m5.large", "t3a.small", "m4.large", "xm5.large", None)
        labels |= present(**{f"{dice.pick('node', 'beta')}.kubernetes.io/instance-type": kind})
        labels |= present(**{OLD_REGION: dice.maybe(0.5, "east")})
        for cloud in self._clouds:
            labels |= present(**{cloud.zone_key: dice.pick(*[labels.get(ZONE)] * 3, dice.choice(ZONES), None)})
            for resource in (f"attachable-volumes-{cloud.plugin}", f"attachable-volumes-csi-{cloud.driver}"):
                if dice.chance(0.3 if "csi" in resource else 0.6):
                    resources = node["status"].get("allocatable") or node["status"]["capacity"]
                    resources[resource] = dice.randint(0, 4)

    def _classes(self) -> list[Object]:
        classes = super()._classes()
        for each in classes[1:]:
            cloud = self.dice.choice(self._clouds)
            each["provisioner"] = self.dice.pick(*[f"kubernetes.io/{cloud.plugin}"] * 3, cloud.driver)
        return classes

    def _drivers(self) -> list[Object]:
        dice, found = self.dice, []
        for node in self._with_csi_node:
            drivers = [
                present(name=cloud.driver, nodeID=node, allocatable=dice.maybe(0.8, {"count": dice.randint(0, 4)}))
                for cloud in self._clouds
                if dice.chance(0.85)
            ]
            migrated = ",".join(f"kubernetes.io/{cloud.plugin}" for cloud in self._clouds if dice.chance(0.6))
            annotations = {"storage.alpha.kubernetes.io/migrated-plugins": migrated} if migrated else None
            found.append(make("CSINode", node, metadata={"annotations": annotations}, spec={"drivers": drivers}))
        return found

    def _source(self, pod: Object, volume: str) -> Object:
        dice = self.dice
        if self._inline and dice.chance(0.04):
            return dice.pick(
                {"azureFile": {"secretName": "s", "shareName": "s"}}, {"vsphereVolume": {"volumePath": "p"}}
            )
        if self._inline and dice.feature("inline cloud disks", 0.25):
            return self._disk(dice.choice(self._clouds), dice.randint(0, 5))
        return super()._source(pod, volume)

    def _disk(self, cloud: Cloud, number: int) -> Object:
        """Return a disk source. Names repeat on purpose, and an EBS volume ID can have several spellings."""
        dice, name = self.dice, f"vol-{number}"
        fields = {
            "awsElasticBlockStore": {"volumeID": dice.pick(name, name, f"aws://a/{name}", f"aws:///{name}")},
            "gcePersistentDisk": {"pdName": name},
            "azureDisk": {"diskName": name, "diskURI": _azure_uri(number), "kind": "Managed"},
        }
        return {cloud.source: fields.get(cloud.source, {"volumeID": name}) | present(readOnly=dice.maybe(0.5, True))}

    def _reach(self) -> Object:
        dice = self.dice
        cloud, number = dice.choice(self._clouds), dice.randint(0, 5)
        zone = requirement(dice.pick(ZONE, ZONE, OLD_ZONE, cloud.zone_key), "In", dice.some(ZONES))
        region = requirement(dice.pick(REGION, OLD_REGION), "In", ["east"])
        ssd, zoned = requirement("disk", "In", ["ssd"]), requirement(dice.pick(ZONE, OLD_ZONE), "Exists")
        terms = dice.pick([], [], [[zone]], [[zone]], [[zone, region]], [[zone], [ssd]], [[ssd]], [[region]], [[zoned]])
        affinity = {"required": {"nodeSelectorTerms": [{"matchExpressions": term} for term in terms]}}
        handle = {
            "gcePersistentDisk": f"projects/UNSPECIFIED/zones/{dice.pick('UNSPECIFIED', 'a')}/disks/vol-{number}",
            "azureDisk": _azure_uri(number),
        }.get(cloud.source, f"vol-{number}")
        csi = {"csi": {"driver": cloud.driver, "volumeHandle": handle}}
        return (csi if dice.chance(0.2) else self._disk(cloud, number)) | ({"nodeAffinity": affinity} if terms else {})

    def _zones(self) -> str:
        """Return a zone label's value. Most lists of zones are in one region, with Google Cloud's naming."""
        return self.dice.pick(*ZONES * 3, "us-east1-a__us-east1-b", "us-east1-b__us-east1-c", "a__b")


def _azure_uri(number: int) -> str:
    return f"/subscriptions/s/resourceGroups/g/providers/Microsoft.Compute/disks/vol-{number}"
