"""The fields of storage objects, and of a pod's volumes, that scheduling reads."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Literal

from msgspec import Meta as Bounds
from msgspec import field

from labctl.common.errors import InputError, suggestion
from labctl.kube.objects import quantity
from labctl.kube.objects.fields import FieldError, convert
from labctl.kube.objects.kinds import Object
from labctl.kube.objects.quantity import Quantity
from labctl.kube.objects.selectors import LabelSelector, NodeSelector, NodeSelectorTerm, Strict, flatten, matches
from labctl.kube.objects.types import Amounts, Count, Loose, Name, Named

SELECTED_NODE = "volume.kubernetes.io/selected-node"
BIND_COMPLETED = "pv.kubernetes.io/bind-completed"
OLD_CLASS = "volume.beta.kubernetes.io/storage-class"
DEFAULT_CLASS = ("storageclass.kubernetes.io/is-default-class", "storageclass.beta.kubernetes.io/is-default-class")
NO_PROVISIONER = "kubernetes.io/no-provisioner"
OTHER_SOURCES = (
    *("cephfs", "configMap", "csi", "downwardAPI", "emptyDir", "fc", "flexVolume", "flocker", "gitRepo", "glusterfs"),
    *("hostPath", "image", "nfs", "photonPersistentDisk", "projected", "quobyte", "scaleIO", "secret", "storageos"),
    *("azureFile", "vsphereVolume"),
)

AccessModes = Annotated[
    frozenset[Literal["ReadWriteOnce", "ReadOnlyMany", "ReadWriteMany", "ReadWriteOncePod"]], Bounds(min_length=1)
]
VolumeMode = Literal["Filesystem", "Block"]


def _check_sizes(*sizes: Quantity | None) -> None:
    """Raise a ValueError if a size is not a quantity. msgspec adds the field's path to that error."""
    for size in sizes:
        try:
            quantity.value("0" if size is None else size)
        except InputError as error:
            raise ValueError(str(error)) from None


def _check_storage(amounts: Amounts) -> None:
    if "storage" not in amounts:
        raise ValueError("storage is missing: give a size, such as 1Gi")
    _check_sizes(amounts["storage"])


class DiskById(Loose, frozen=True):
    volume_id: Name = field(name="volumeID")


class GceDisk(Loose, frozen=True):
    pd_name: Name
    read_only: bool = False


class AzureDisk(Loose, frozen=True):
    """An azureDisk volume source. Its fields are optional, because snapshots of format 1 did not keep them."""

    disk_name: str = ""
    disk_uri: str = field(default="", name="diskURI")
    kind: str = "Shared"


class CloudSources(Loose, frozen=True, kw_only=True):
    """The in-tree cloud disks, which a pod or a PersistentVolume can name."""

    aws_elastic_block_store: DiskById | None = None
    azure_disk: AzureDisk | None = None
    cinder: DiskById | None = None
    gce_persistent_disk: GceDisk | None = None
    portworx_volume: DiskById | None = None


class ClaimSource(Strict, frozen=True):
    claim_name: Name
    read_only: bool = False


class Iscsi(Loose, frozen=True):
    iqn: str
    read_only: bool = False


class Rbd(Loose, frozen=True):
    monitors: frozenset[str]
    image: str
    pool: str = "rbd"
    read_only: bool = False


class _ClaimTemplateMeta(Loose, frozen=True):
    labels: dict[str, str] = {}
    annotations: Object = {}


class _ClaimTemplate(Loose, frozen=True):
    metadata: _ClaimTemplateMeta = _ClaimTemplateMeta()


class _Ephemeral(Loose, frozen=True):
    """An ephemeral volume source. The claim's spec is checked later, when the claim is created."""

    volume_claim_template: _ClaimTemplate = _ClaimTemplate()


class PodVolume(CloudSources, frozen=True):
    name: Name
    persistent_volume_claim: ClaimSource | None = None
    ephemeral: Object | None = None
    iscsi: Iscsi | None = None
    rbd: Rbd | None = None


VOLUME_FIELDS = (*PodVolume.__struct_encode_fields__, *OTHER_SOURCES)


def pod_volumes(volumes: Sequence[Object], path: str = "spec.volumes") -> tuple[PodVolume, ...]:
    """Decode a pod's volumes. An unknown volume type is refused, because a typo would hide the volume's claim."""
    for index, volume in enumerate(volumes):
        for name in volume:
            if name not in VOLUME_FIELDS:
                raise FieldError(f"{path}[{index}]", f'unknown field "{name}"{suggestion(name, VOLUME_FIELDS)}')
    typed = convert(volumes, tuple[PodVolume, ...], path)
    for index, each in enumerate(typed):
        if each.ephemeral:
            convert(each.ephemeral, _Ephemeral, f"{path}[{index}].ephemeral")
    return typed


class ClaimResources(Loose, frozen=True):
    requests: Amounts

    def __post_init__(self) -> None:
        _check_storage(self.requests)


class ClaimSpec(Loose, frozen=True):
    access_modes: AccessModes
    resources: ClaimResources
    selector: LabelSelector | None = None
    storage_class_name: str | None = None
    volume_attributes_class_name: str = ""
    volume_mode: VolumeMode = "Filesystem"
    volume_name: str = ""


class Phase(Loose, frozen=True):
    phase: str = ""


class Claim(Named, frozen=True):
    """A PersistentVolumeClaim."""

    spec: ClaimSpec
    status: Phase = Phase()

    @property
    def key(self) -> str:
        return f"{self.metadata.namespace or 'default'}/{self.metadata.name}"

    @property
    def size(self) -> int:
        return quantity.value(self.spec.resources.requests["storage"])

    @property
    def bound(self) -> bool:
        """Whether the claim is bound: it names a volume, and the volume controller has completed the binding."""
        return bool(self.spec.volume_name) and BIND_COMPLETED in self.metadata.annotations


class ClaimRef(Loose, frozen=True):
    name: str = ""
    namespace: str = ""
    uid: str = ""

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.name}"


def claim_ref(claim: Claim) -> Object:
    """Return the value of `spec.claimRef` that reserves a PersistentVolume for this claim."""
    metadata = claim.metadata
    ref = {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "namespace": metadata.namespace or "default"}
    return ref | {"name": metadata.name} | ({"uid": metadata.uid} if metadata.uid else {})


class CsiSource(Loose, frozen=True):
    driver: Name
    volume_handle: Name


class VolumeAffinity(Strict, frozen=True):
    required: NodeSelector

    def __post_init__(self) -> None:
        for term in self.required.node_selector_terms:
            if any(each.operator in ("Gt", "Lt") and len(each.values) != 1 for each in term.match_expressions):
                raise ValueError("Gt and Lt take exactly one value")


class VolumeSpec(CloudSources, frozen=True):
    access_modes: AccessModes
    capacity: Amounts
    claim_ref: ClaimRef | None = None
    csi: CsiSource | None = None
    node_affinity: VolumeAffinity | None = None
    storage_class_name: str = ""
    volume_attributes_class_name: str = ""
    volume_mode: VolumeMode = "Filesystem"

    def __post_init__(self) -> None:
        _check_storage(self.capacity)


class Volume(Named, frozen=True):
    """A PersistentVolume. If it has no status it counts as Available, as the volume controller would mark it."""

    spec: VolumeSpec
    status: Phase = Phase()

    @property
    def size(self) -> int:
        return quantity.value(self.spec.capacity["storage"])

    @property
    def storage_class(self) -> str:
        return str(self.metadata.annotations.get(OLD_CLASS, self.spec.storage_class_name))

    def serves(self, claim: Claim, storage_class: str) -> bool:
        """Whether the volume has the claim's class and volume mode, is large enough, and is not being deleted."""
        return (
            self.storage_class == storage_class
            and self.size >= claim.size
            and self.spec.volume_mode == claim.spec.volume_mode
            and self.metadata.deletion_timestamp is None
        )

    def selected_by(self, claim: Claim) -> bool:
        """Whether the volume meets the claim's selector and access modes. A volume reserved for the claim need not."""
        selected = matches(flatten(claim.spec.selector) or (), self.metadata.labels)
        return selected and claim.spec.access_modes <= self.spec.access_modes

    @property
    def terms(self) -> tuple[NodeSelectorTerm, ...] | None:
        """The terms of the volume's node affinity, or None if any node can use the volume."""
        return self.spec.node_affinity.required.node_selector_terms if self.spec.node_affinity else None


class TopologyRequirement(Strict, frozen=True):
    key: Name
    values: tuple[str, ...]


class TopologyTerm(Strict, frozen=True):
    match_label_expressions: tuple[TopologyRequirement, ...] = ()


class StorageClass(Named, frozen=True):
    provisioner: Name
    volume_binding_mode: Literal["Immediate", "WaitForFirstConsumer"] = "Immediate"
    allowed_topologies: tuple[TopologyTerm, ...] = ()

    @property
    def waits(self) -> bool:
        return self.volume_binding_mode == "WaitForFirstConsumer"

    @property
    def is_default(self) -> bool:
        return any(self.metadata.annotations.get(name) == "true" for name in DEFAULT_CLASS)


def class_name(claim: Claim, classes: Mapping[str, StorageClass]) -> str:
    """Return the name of a claim's StorageClass.

    A new claim that names none gets the default class: the newest one if there are several, and then the first by name.
    """
    name = claim.metadata.annotations.get(OLD_CLASS, claim.spec.storage_class_name)
    if name is not None or claim.metadata.uid:
        return str(name or "")
    defaults = [each.metadata for _, each in sorted(classes.items()) if each.is_default]
    return max(defaults, key=lambda each: each.creation_timestamp or "").name if defaults else ""


class DriverSpec(Loose, frozen=True):
    attach_required: bool = True
    storage_capacity: bool = False


class Driver(Named, frozen=True):
    """A CSIDriver."""

    spec: DriverSpec = DriverSpec()


class Capacity(Named, frozen=True):
    """A CSIStorageCapacity."""

    storage_class_name: Name
    node_topology: LabelSelector | None = None
    capacity: Quantity | None = None
    maximum_volume_size: Quantity | None = None

    def __post_init__(self) -> None:
        _check_sizes(self.capacity, self.maximum_volume_size)

    @property
    def largest(self) -> int:
        """The size in bytes of the largest volume that can be provisioned, or -1 if the object gives no size."""
        largest = self.capacity if self.maximum_volume_size is None else self.maximum_volume_size
        return -1 if largest is None else quantity.value(largest)


class Allocatable(Loose, frozen=True):
    count: Count | None = None


class NodeDriver(Loose, frozen=True):
    name: Name
    allocatable: Allocatable = Allocatable()
    topology_keys: tuple[str, ...] = ()


class CsiNodeSpec(Loose, frozen=True):
    drivers: tuple[NodeDriver, ...] = ()


class CsiNode(Named, frozen=True):
    spec: CsiNodeSpec = CsiNodeSpec()


class AttachmentSource(Loose, frozen=True):
    volume: str = field(default="", name="persistentVolumeName")


class AttachmentSpec(Loose, frozen=True):
    attacher: str
    node_name: str
    source: AttachmentSource


class Attachment(Named, frozen=True):
    """A VolumeAttachment."""

    spec: AttachmentSpec
