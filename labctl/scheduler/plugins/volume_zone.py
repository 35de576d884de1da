"""VolumeZone rejects nodes outside the zones and regions in the labels of the pod's bound volumes."""

from collections.abc import Iterator

from labctl.kube.migration import OLD_REGION, OLD_ZONE, REGION
from labctl.kube.objects.selectors import Requirement, written
from labctl.kube.objects.storage import Claim
from labctl.kube.objects.types import ZONE
from labctl.scheduler.framework.causes import Causes
from labctl.scheduler.framework.interface import (
    SKIP,
    Event,
    Filter,
    Handle,
    Mask,
    Plugin,
    PreFilter,
    Status,
    Template,
    View,
    unresolvable,
)
from labctl.scheduler.plugins.volumes import causes
from labctl.scheduler.plugins.volumes.storage import Storage, not_found

NEW_LABELS = {OLD_ZONE: ZONE, OLD_REGION: REGION}
LABELS = (*NEW_LABELS, ZONE, REGION)


class VolumeZone(Plugin, PreFilter, Filter):
    reason = "node(s) had no available volume zone"
    no_class_reason = "PersistentVolumeClaim had no pv name and storageClass name"
    no_volume_reason = "PersistentVolume had no name"
    events = Event.STORAGE | Event.NODE_ADDED | Event.NODE_LABEL

    def __init__(self, pod: Template, handle: Handle) -> None:
        self._wanted: list[Requirement] = []
        self._problem: str | None = None  # the error for the first claim whose volume cannot be found
        self._storage = Storage.for_pod(pod, handle)
        for name, ephemeral, claim in self._storage.uses(pod):
            if not ephemeral and not self._problem:
                self._problem = self._follow(claim) if claim else not_found("persistentvolumeclaim", name)

    def _follow(self, claim: Claim) -> str | None:
        """Record the zones of the claim's volume.

        Return kube-scheduler's error if it should have a volume but has none.
        """
        if name := claim.spec.volume_name:
            if name not in self._storage.volumes:
                return not_found("persistentvolume", name)
            self._wanted += _zones(self._storage.volumes[name].metadata.labels)
            return None
        if not (class_name := self._storage.class_name(claim)):
            return self.no_class_reason
        if class_name not in self._storage.classes:
            return not_found("storageclass.storage.k8s.io", class_name)
        return None if self._storage.classes[class_name].waits else self.no_volume_reason

    def pre_filter(self, pod: Template, nodes: View) -> Status | None:
        if self._problem:
            return unresolvable(self._problem)
        return None if self._wanted else SKIP

    def filter(self, pod: Template, nodes: View) -> list[tuple[Mask, Status]]:
        """Reject nodes in other zones. A node with no zone or region label passes, as in a single-zone cluster."""
        if not self._wanted and not self._problem:
            return []
        if self._problem and self._storage.release.volume_zones_read_once:
            return [(~nodes.nothing(), unresolvable(self._problem))]
        zoned, inside = nodes.nothing(), ~nodes.nothing()
        for label in LABELS:
            zoned |= nodes.of(nodes.table.label(label).present)
        for wanted in self._wanted:
            inside &= nodes.of(self._within(wanted))
        refusals = [(zoned & ~inside, unresolvable(self.reason))]
        return [*refusals, (zoned & inside, unresolvable(self._problem))] if self._problem else refusals

    def causes(self, pod: Template, nodes: View) -> Causes:
        storage, zoned = self._storage, nodes.nothing()
        for label in LABELS:
            zoned |= nodes.of(nodes.table.label(label).present)
        for name, ephemeral, claim in storage.uses(pod):
            if ephemeral:
                continue
            if claim is None:
                yield nodes.rows.tolist(), causes.missing_claim(pod.namespace, name)
            elif volume := storage.volumes.get(claim.spec.volume_name):
                for wanted in _zones(volume.metadata.labels):
                    outside = zoned & ~nodes.of(self._within(wanted))
                    yield from causes.out_of_reach(claim, volume, written((wanted,)), [wanted.key], nodes, outside)
            elif self._follow(claim):
                yield nodes.rows.tolist(), causes.unbound(storage, claim)

    def _within(self, wanted: Requirement) -> Mask:
        table = self._storage.table
        within = table.matching((wanted,))
        if wanted.key in NEW_LABELS and self._storage.release.old_zone_labels_match_new:
            instead = Requirement(wanted.key, "DoesNotExist"), Requirement(NEW_LABELS[wanted.key], "In", wanted.values)
            within |= table.matching(instead)
        return within


def _zones(labels: dict[str, str]) -> Iterator[Requirement]:
    """Yield a requirement for each zone or region label of a volume.

    A value can list several zones, separated by two underscores. A label with an empty zone in its list is ignored.
    """
    for label in LABELS:
        if label in labels and all(zones := tuple(labels[label].split("__"))):
            yield Requirement(label, "In", zones)
