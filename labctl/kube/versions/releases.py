"""Kubernetes releases. All that one does differently follows here from its version and its feature gates."""

import re
from collections.abc import Mapping
from functools import cached_property, lru_cache

from msgspec import Struct
from msgspec.structs import replace

from labctl.common.errors import InputError
from labctl.kube.versions import gates
from labctl.kube.versions.gates import GATES, Gate, Moved
from labctl.kube.versions.ranges import OLDEST, since, until

# By minor, the patch release whose binaries the model was proved against.
_PROVED = {25: 3, 29: 4, 30: 3, 31: 4, 32: 3, 33: 4, 34: 3, 35: 6, 36: 3}
NEWEST_INSTALLABLE = 34  # conda-forge has no later one
NEWEST_NOTED = 37  # known from its release notes


def _in(minors: range) -> "cached_property[bool]":
    return cached_property(lambda release: min(release.minor, NEWEST_NOTED) in minors)


def _under(gate: Gate) -> "cached_property[bool]":
    return cached_property(lambda release: release.gate(gate))


class Release(Struct, frozen=True, dict=True):
    """Nothing is known of 1.26 to 1.28 but their notes, so a change whose release those do not give is put at 1.27."""

    minor: int
    patch: int
    moved_gates: tuple[tuple[str, bool], ...] = ()  # those that flags moved off their defaults

    # Pod fields that the API server keeps. Without the feature it drops them.
    scheduling_gates = _under("PodSchedulingReadiness")
    sidecars = _under("SidecarContainers")
    spread_min_domains = _under("MinDomainsInPodTopologySpread")
    spread_label_keys = _under("MatchLabelKeysInPodTopologySpread")
    spread_node_policies = _under("NodeInclusionPolicyInPodTopologySpread")
    affinity_label_keys = _under("MatchLabelKeysInPodAffinity")  # matchLabelKeys and mismatchLabelKeys
    pod_level_resources = _under("PodLevelResources")
    copies_topology_labels = _under("PodTopologyLabelsAdmission")

    # Filtering
    first_refusal_ends_filtering = _in(since(27))
    fit_ignores_unrequested = _in(since(27))
    oversize_is_unresolvable = _in(since(34))
    only_all_terms_conflict = _in(since(27))  # otherwise one self-contradicting matchFields term refuses the pod
    tolerates_missing_named_node = _in(since(30))
    sidecars_hold_ports = _in(since(34))
    resize_status_counts = _under("InPlacePodVerticalScaling")
    pod_resize_status_counts = _under("InPlacePodLevelResourcesVerticalScaling")
    empty_spread_selector_counts_nothing = _in(since(27))
    first_fit_without_scores = _in(since(30))
    affinity_skips_unopposed = _in(since(27))  # and so overlooks the anti-affinity of nominated pods
    namespace_selector_lingers = _in(since(34))  # once resolved to names, it is still tried on an unlabelled namespace
    declared_features = _under("NodeDeclaredFeatures")
    devices_back_extended_resources = _under("DRAExtendedResource")

    # Volumes
    read_write_once_pod = _under("ReadWriteOncePod")
    local_volumes_name_nodes = _in(range(27, 31))  # in PreFilter, by their affinity for a hostname
    volume_zones_read_once = _in(since(27))  # for the pod, before any node; otherwise only on nodes that have a zone
    old_zone_labels_match_new = _in(since(27))
    volume_limits_in_allocatable = _in(until(31))  # as well as in the CSINode
    cloud_migration_is_complete = _in(since(27))  # otherwise a node's CSINode must list the plugin as migrated
    portworx_migrates = _under("CSIMigrationPortworx")
    portworx_migration_is_complete = _in(since(36))
    attachments_count = _in(since(32))
    volume_attributes_classes = _under("VolumeAttributesClass")

    # Scoring
    spread_skips_unconstrained = _in(since(27))
    balance_skips_best_effort = _in(since(33))
    balance_scores_the_change = _in(since(36))  # otherwise the balance that the node would have
    overhead_cpu_scored_in_milli = _in(since(27))  # otherwise in whole cores, taken for millicores
    bound_sidecars_add_in_score = _in(since(32))
    init_images_count = _in(since(30))
    image_spread_is_current = _in(since(27))  # otherwise a node sees only the nodes that were added before it
    image_volumes_count = _in(since(36))
    image_volumes_raise_ceiling = _in(since(37))
    ties_drawn_by_lot = _in(until(34))  # otherwise the order of the feasible nodes decides
    batching = _under("OpportunisticBatching")

    # Controllers
    parallel_pods_made_in_batches = _in(since(27))  # a StatefulSet's; otherwise in the order of their ordinals
    daemon_surge_skips_unsuited = _in(since(29))  # otherwise a node that a new pod cannot tolerate gets one too
    unready_daemons_count = _in(since(31))  # against maxUnavailable, already in the sync that replaces them

    # Preemption and retries
    retried_when_an_avoider_goes = _in(since(36))  # otherwise a hint looks only at the pod's own anti-affinity
    excluded_nodes_are_hopeless = _in(since(30))
    waits_only_for_preempted = _in(since(27))  # otherwise for any terminating pod on the nominated node
    victims_sorted_by_priority = _in(since(31))  # otherwise those that break a budget come first
    queueing_hints = _under("SchedulerQueueingHints")
    pops_from_backoff = _under("SchedulerPopFromBackoffQ")

    # Wording
    pre_filter_message_stands_alone = _in(since(27))  # otherwise it is counted once for each node
    names_excluded_nodes = _in(since(32))
    names_the_taint = _in(until(33))
    volume_affinity_reworded = _in(since(33))
    claim_in_use_reworded = _in(since(34))
    preemptor_named_by_uid = _in(since(27))  # in the Event on its victim
    preemption_names_its_node = _in(since(37))  # in the preempting pod's message
    mentions_claims_to_deallocate = _in(until(36))  # also for a pod that has none

    # The config file, /configz, flags and the log
    scheduling_gates_come_last = _in(until(29))  # among the default plugins
    in_tree_volume_limits_are_valid = _in(until(30))
    expansion_skips_overrides = _in(until(25))
    locks_other_than_leases = _in(until(27))
    lease_message_names_both_durations = _in(until(33))
    ratio_needs_its_strategy = _in(since(36))  # requestedToCapacityRatio beside another type is refused
    configz_has_bind_addresses = _in(until(29))
    configz_is_public = _in(since(36))  # in the form of a v1 file; otherwise under Go's own field names
    gates_name_a_component = _in(since(31))
    kubeadm_v1beta4 = _in(since(31))
    streams_lists = _in(since(35))  # so nodes can reach a starting scheduler in any order
    events_named_by_action = _in(since(32))  # in the queue's metrics and log
    counts_refused_pods_update = _in(range(32, 33))  # as a move, though the pod stays unschedulable
    logs_cached_volumes = _in(until(34))

    @property
    def spread_options(self) -> bool:
        return self.spread_min_domains and self.spread_label_keys and self.spread_node_policies

    @property
    def topology_labels(self) -> tuple[str, ...]:
        """What PodTopologyLabels admission copies, once its gate is on."""
        domain = "topology.k8s.io" if self.minor == 33 else "topology.kubernetes.io"
        return (f"{domain}/zone", f"{domain}/region") if self.minor >= 33 else ()

    @property
    def name(self) -> str:
        return f"1.{self.minor}"

    @property
    def version(self) -> str:
        return f"1.{self.minor}.{self.patch}"

    @property
    def proved(self) -> bool:
        """Against its binaries. Otherwise what labctl does not know is a warning, and a missed prediction skips."""
        return self.minor in _PROVED

    @cached_property
    def is_newer_than_proved(self) -> bool:
        return self.minor > max(_PROVED)

    @cached_property
    def closest_proved(self) -> "Release":
        return min(RELEASES.values(), key=lambda release: (abs(release.minor - self.minor), -release.minor))

    @property
    def caveat(self) -> str:
        """What a user is told, once, of a release that is not proved."""
        if self.proved:
            return ""
        basis = f"the model of {self.closest_proved.version}"
        if self.minor > OLDEST:
            basis += f", with what is known from the notes of 1.{min(self.minor, NEWEST_NOTED)}"
        return f"Kubernetes {self.name} is not proved against its binaries. labctl assumes {basis}."

    def gate(self, name: Gate) -> bool:
        return dict(self.moved_gates).get(name, gates.default(self.minor, name))

    def unmodelled_gate(self, moved: Mapping[str, bool]) -> str | None:
        """Of a scheduler's moved gates, one that the model cannot follow on objects that were read as this release."""
        for gate, history in GATES.items():
            if gate in moved and history.moved is not Moved.FOLLOWED:
                has_both = history.moved is Moved.SHARED or (history.moved is Moved.SHARED_IF_OFF and not moved[gate])
                if not has_both or self.gate(gate) != moved[gate]:
                    return f"{gate}={str(moved[gate]).lower()}"
        return None

    def with_gates(self, values: Mapping[str, bool]) -> "Release":
        """In place of any that it had. A gate that is not in GATES is kept, so that it can be named."""
        usual: dict[str, bool] = {gate: gates.default(self.minor, gate) for gate in GATES if gate in values}
        moved = tuple(sorted(each for each in values.items() if usual.get(each[0]) != each[1]))
        return self if moved == self.moved_gates else replace(self, moved_gates=moved)


RELEASES = {f"1.{minor}": Release(minor, patch) for minor, patch in _PROVED.items()}
"""The proved releases."""
INSTALLABLE = {name: release for name, release in RELEASES.items() if release.minor <= NEWEST_INSTALLABLE}
DEFAULT = list(INSTALLABLE.values())[-1]


def named(name: str | None) -> Release:
    """The release that a user asked for. The default is the newest that `local` can install."""
    release = DEFAULT if name is None else nearest(name)
    if release.minor < OLDEST:
        raise InputError(f"Kubernetes {name} is older than labctl's models. It has 1.{OLDEST} and later.")
    return release


@lru_cache(maxsize=256)
def nearest(version: str) -> Release:
    """The model for a version in any spelling, such as `1.30`, `v1.31.13-eks-ecaa3a6` or `v1.28.9+k3s1`."""
    found = re.fullmatch(r"[vV]?1\.([0-9]{1,3})(?:\.([0-9]{1,4}|[xX*]))?(?:[-+_.~][!-~]*)?", version.strip())
    if not found:
        raise InputError(f"{version!r} is not a Kubernetes version. Write one such as {DEFAULT.name}.")
    minor, patch = int(found[1]), found[2] or ""
    return RELEASES.get(f"1.{minor}") or Release(minor, int(patch) if patch.isdecimal() else 0)
