"""CSI migration, by which an in-tree cloud disk counts as a CSI volume on nodes that have migrated its plugin."""

import re

from msgspec import Struct
from msgspec.structs import replace

from labctl.common.errors import NotModelled
from labctl.kube.objects.selectors import NodeSelectorTerm, Requirement
from labctl.kube.objects.storage import CloudSources, CsiNode, Volume
from labctl.kube.objects.types import ZONE
from labctl.kube.versions.releases import Release

REGION = "topology.kubernetes.io/region"
OLD_ZONE, OLD_REGION = "failure-domain.beta.kubernetes.io/zone", "failure-domain.beta.kubernetes.io/region"
MIGRATED_PLUGINS = "storage.alpha.kubernetes.io/migrated-plugins"


class InTreePlugin(Struct, frozen=True):
    """An in-tree volume plugin, and the CSI driver that replaces it."""

    name: str  # the provisioner's name in a StorageClass
    driver: str
    zone_key: str | None = None  # the driver's label that replaces the zone label in a volume's affinity


EBS = InTreePlugin("kubernetes.io/aws-ebs", "ebs.csi.aws.com", "topology.ebs.csi.aws.com/zone")
GCE_PD = InTreePlugin("kubernetes.io/gce-pd", "pd.csi.storage.gke.io", "topology.gke.io/zone")
AZURE_DISK = InTreePlugin("kubernetes.io/azure-disk", "disk.csi.azure.com")
CINDER = InTreePlugin("kubernetes.io/cinder", "cinder.csi.openstack.org", "topology.cinder.csi.openstack.org/zone")
PORTWORX = InTreePlugin("kubernetes.io/portworx-volume", "pxd.portworx.com")
# The scheduler leaves azureFile and vsphereVolume as they are.
IN_TREE = {plugin.name: plugin for plugin in (EBS, GCE_PD, AZURE_DISK, CINDER, PORTWORX)}


class CloudDisk(Struct, frozen=True):
    """A disk of an in-tree cloud volume plugin."""

    plugin: InTreePlugin
    name: str
    handle: str | None  # the CSI volume handle, or None if the disk cannot be translated


def cloud_disk(source: CloudSources, labels: dict[str, str]) -> CloudDisk | None:
    """Return the cloud disk that a volume source names, if any.

    `labels` are the PersistentVolume's, and empty for an inline volume.
    """
    if ebs := source.aws_elastic_block_store:
        url = re.fullmatch(r"aws://[^/]*/+(vol-[^/]*)/*", ebs.volume_id)
        return CloudDisk(EBS, ebs.volume_id, url and url[1] if ebs.volume_id.startswith("aws://") else ebs.volume_id)
    if gce := source.gce_persistent_disk:
        place = _gce_place((labels.get(OLD_ZONE) or labels.get(ZONE) or "UNSPECIFIED").split("__"))
        return CloudDisk(GCE_PD, gce.pd_name, place and f"projects/UNSPECIFIED/{place}/disks/{gce.pd_name}")
    if azure := source.azure_disk:
        if not azure.disk_name:
            raise NotModelled("an azureDisk has no diskName. If it is from an old snapshot, take a new one")
        return CloudDisk(AZURE_DISK, azure.disk_name, azure.disk_uri if azure.kind == "Managed" else None)
    for plugin, disk in ((CINDER, source.cinder), (PORTWORX, source.portworx_volume)):
        if disk:
            return CloudDisk(plugin, disk.volume_id, disk.volume_id)
    return None


def _gce_place(zones: list[str]) -> str | None:
    """Return the location in a GCE disk's handle: its zone, or the region of its zones.

    None if they share no region.
    """
    if len(zones) == 1:
        return f"zones/{zones[0]}"
    regions = {zone.rpartition("-")[0] for zone in zones}
    return f"regions/{regions.pop()}" if len(regions) == 1 and all(zone.count("-") == 2 for zone in zones) else None


def is_listed(plugin: InTreePlugin, csi_node: CsiNode) -> bool:
    """Whether a node's CSINode lists the plugin as migrated. VolumeBinding looks only at this list."""
    return plugin.name in csi_node.metadata.annotations.get(MIGRATED_PLUGINS, "").split(",")


def is_migrated(plugin: InTreePlugin, csi_node: CsiNode, release: Release) -> bool:
    """Whether NodeVolumeLimits treats the plugin as migrated on a node.

    Once a release has completed the migration, every node with a CSINode counts.
    """
    if plugin is PORTWORX:
        return release.portworx_migrates and (release.portworx_migration_is_complete or is_listed(plugin, csi_node))
    return plugin is CINDER or release.cloud_migration_is_complete or is_listed(plugin, csi_node)


def translated_terms(volume: Volume, zone_key: str) -> tuple[NodeSelectorTerm, ...] | None:
    """Return a volume's node affinity terms, with the CSI driver's zone label in place of the standard one.

    If only the volume's labels give a zone, a requirement for that zone is added.
    """
    terms, labels = volume.terms or (), volume.metadata.labels
    asked = [each for term in terms for each in term.match_expressions]
    keys = {each.key for each in asked}
    zone = next((key for present in (keys, labels) for key in (ZONE, OLD_ZONE) if key in present), ZONE)
    renames = {zone: zone_key} | ({OLD_REGION: REGION} if zone == OLD_ZONE else {})
    renames = {old: new for old, new in renames.items() if any(each.key == old and each.values for each in asked)}
    zones = () if zone in renames else tuple(sorted(set(filter(None, labels.get(zone, "").split("__")))))
    added = (Requirement(zone_key, "In", zones),) if zones else ()

    def translated(term: NodeSelectorTerm) -> NodeSelectorTerm:
        renamed = (replace(each, key=renames.get(each.key, each.key)) for each in term.match_expressions)
        return replace(term, match_expressions=(*renamed, *added))

    return tuple(map(translated, terms or [NodeSelectorTerm()])) if terms or added else volume.terms
