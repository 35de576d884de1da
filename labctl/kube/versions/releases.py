"""Kubernetes releases. Every difference in behaviour is derived here from the version and the feature gates."""

import re
from collections.abc import Mapping
from functools import cached_property, lru_cache

from msgspec import Struct
from msgspec.structs import replace

from labctl.common.errors import InputError
from labctl.kube.versions import gates
from labctl.kube.versions.gates import GATES, Gate, Moved
from labctl.kube.versions.ranges import OLDEST, since, until

# The "proved" releases: for each minor version, the patch release whose binaries the simulator was tested against.
_PROVED = {25: 3, 29: 4, 30: 3, 31: 4, 32: 3, 33: 4, 34: 3, 35: 6, 36: 3}
NEWEST_INSTALLABLE = 34  # conda-forge has no later release
NEWEST_NOTED = 37  # the newest release whose release notes have been taken into account


def _in(minors: range) -> "cached_property[bool]":
    """Return a property that is True for releases with one of these minor versions."""
    return cached_property(lambda release: min(release.minor, NEWEST_NOTED) in minors)


def _under(gate: Gate) -> "cached_property[bool]":
    """Return a property that is True when this feature gate is on."""
    return cached_property(lambda release: release.gate(gate))


class Release(Struct, frozen=True, dict=True):
    """A Kubernetes release with its feature gates, and a boolean property for each behaviour that varies.

    1.26 to 1.28 are known only from their release notes. A change that happened between 1.25 and 1.29, and that the
    notes do not date, is assumed to be from 1.27.
    """

    minor: int
    patch: int
    moved_gates: tuple[tuple[str, bool], ...] = ()  # the gates that flags changed from their defaults

    # Whether the API server keeps these pod fields. It drops them if the feature is off.
    scheduling_gates = _under("PodSchedulingReadiness")
    sidecars = _under("SidecarContainers")
    spread_min_domains = _under("MinDomainsInPodTopologySpread")
    spread_label_keys = _under("MatchLabelKeysInPodTopologySpread")
    spread_node_policies = _under("NodeInclusionPolicyInPodTopologySpread")
    affinity_label_keys = _under("MatchLabelKeysInPodAffinity")  # matchLabelKeys and mismatchLabelKeys
    pod_level_resources = _under("PodLevelResources")
    copies_topology_labels = _under("PodTopologyLabelsAdmission")

    # An env variable's name may have any printable ASCII character but "=".
    relaxed_env_names = _in(since(32))

    # Which updates the API server accepts
    elastic_indexed_jobs = _in(since(27))  # an Indexed Job's completions may change together with its parallelism
    failed_expansion_can_be_reduced = _in(since(32))  # a claim may shrink, as long as it stays above its capacity
    # A suspended Job's resources may change too, and the Job may have run before.
    stopped_jobs_may_change = _in(since(36))

    # Filtering
    first_refusal_ends_filtering = _in(since(27))
    fit_ignores_unrequested = _in(since(27))
    oversize_is_unresolvable = _in(since(34))
    # If false, one self-contradicting matchFields term makes the pod unschedulable.
    only_all_terms_conflict = _in(since(27))
    tolerates_missing_named_node = _in(since(30))
    sidecars_hold_ports = _in(since(34))
    resize_status_counts = _under("InPlacePodVerticalScaling")
    pod_resize_status_counts = _under("InPlacePodLevelResourcesVerticalScaling")
    empty_spread_selector_counts_nothing = _in(since(27))
    first_fit_without_scores = _in(since(30))
    # InterPodAffinity skips its filter if no placed pod's term applies, and so misses the anti-affinity of nominated
    # pods.
    affinity_skips_unopposed = _in(since(27))
    # A namespaceSelector is still matched against empty labels after it has been resolved to namespace names.
    namespace_selector_lingers = _in(since(34))
    declared_features = _under("NodeDeclaredFeatures")

    # Devices
    has_device_api = _in(since(34))  # resource.k8s.io/v1
    # Device taints, partitionable devices, consumable capacity and binding conditions are on by default.
    has_device_extensions = _in(since(36))
    devices_back_extended_resources = _under("DRAExtendedResource")
    skips_unusable_pools = _in(since(35))  # If false, an incomplete pool is used, and an invalid one is an error.
    searches_pools_in_order = _in(since(36))  # If false, a node's pools are searched in a random order.
    tries_devices_in_every_order = _in(until(35))  # If false, the search tries each set of devices once.
    # After the first device of a subrequest for all devices, the search goes on with the request's first subrequest.
    all_confuses_subrequests = _in(until(35))

    # Volumes
    read_write_once_pod = _under("ReadWriteOncePod")
    # VolumeBinding's PreFilter limits the search to the hostnames in bound volumes' node affinity.
    local_volumes_name_nodes = _in(range(27, 31))
    # VolumeZone looks up the pod's volumes once, in PreFilter. If false, it does so only for nodes with a zone label.
    volume_zones_read_once = _in(since(27))
    old_zone_labels_match_new = _in(since(27))
    # Volume limits are read from the node's allocatable resources, as well as from its CSINode.
    volume_limits_in_allocatable = _in(until(31))
    cloud_migration_is_complete = _in(since(27))  # If false, a node's CSINode must list the in-tree plugin as migrated.
    portworx_migrates = _under("CSIMigrationPortworx")
    portworx_migration_is_complete = _in(since(36))
    attachments_count = _in(since(32))
    volume_attributes_classes = _under("VolumeAttributesClass")

    # Scoring
    spread_skips_unconstrained = _in(since(27))
    balance_skips_best_effort = _in(since(33))
    # The score is for the change in balance. If false, it is for the balance after placing the pod.
    balance_scores_the_change = _in(since(36))
    overhead_cpu_scored_in_milli = _in(since(27))  # If false, scoring takes the overhead's whole cores as millicores.
    bound_sidecars_add_in_score = _in(since(32))
    init_images_count = _in(since(30))
    # If false, a node's count of an image's copies includes only itself and the nodes added before it.
    image_spread_is_current = _in(since(27))
    image_volumes_count = _in(since(36))
    image_volumes_raise_ceiling = _in(since(37))
    ties_drawn_by_lot = _in(until(34))  # Ties are broken at random. If false, the order of the feasible nodes decides.
    batching = _under("OpportunisticBatching")

    # Controllers
    # A Parallel StatefulSet creates its pods in batches. If false, it creates them in ordinal order.
    parallel_pods_made_in_batches = _in(since(27))
    # If false, a DaemonSet surges even on a node whose taints the new pod does not tolerate.
    daemon_surge_skips_unsuited = _in(since(29))
    # Unready DaemonSet pods count against maxUnavailable even in the sync that replaces them.
    unready_daemons_count = _in(since(31))

    # Preemption and retries
    # Deleting a pod whose anti-affinity blocks a pending pod requeues that pod. If false, the queueing hint checks only
    # the pending pod's own anti-affinity.
    retried_when_blocking_pod_is_deleted = _in(since(36))
    excluded_nodes_are_hopeless = _in(since(30))
    # A preemptor waits only for preempted pods on its nominated node. If false, it waits for any terminating pod.
    waits_only_for_preempted = _in(since(27))
    # If false, the victims that violate a PodDisruptionBudget are listed first.
    victims_sorted_by_priority = _in(since(31))
    queueing_hints = _under("SchedulerQueueingHints")
    pops_from_backoff = _under("SchedulerPopFromBackoffQ")

    # Wording
    # A PreFilter rejection is given once. If false, it is prefixed with the number of nodes.
    pre_filter_message_stands_alone = _in(since(27))
    names_excluded_nodes = _in(since(32))
    names_the_taint = _in(until(33))
    volume_affinity_reworded = _in(since(33))
    claim_in_use_reworded = _in(since(34))
    preemptor_named_by_uid = _in(since(27))  # the victim's Preempted event names the preemptor by UID
    preemption_names_its_node = _in(since(37))  # the preemptor's message names the chosen node
    mentions_claims_to_deallocate = _in(until(36))  # even for a pod without resource claims

    # The config file, /configz, flags and the log
    scheduling_gates_come_last = _in(until(29))  # among the default plugins
    in_tree_volume_limits_are_valid = _in(until(30))
    expansion_skips_overrides = _in(until(25))
    locks_other_than_leases = _in(until(27))
    lease_message_names_both_durations = _in(until(33))
    # Setting requestedToCapacityRatio with another strategy type is an error.
    ratio_needs_its_strategy = _in(since(36))
    configz_has_bind_addresses = _in(until(29))
    # /configz has the form of a v1 config file. If false, it uses Go's own field names.
    configz_is_public = _in(since(36))
    gates_name_a_component = _in(since(31))
    kubeadm_v1beta4 = _in(since(31))
    # Initial lists are streamed, so a starting scheduler can receive the nodes in any order.
    # Earlier, the taint eviction controller needs the node-lifecycle controller, if only for its index of pods.
    separate_taint_eviction = _in(since(33))
    streams_lists = _in(since(35))
    events_named_by_action = _in(since(32))  # in the queue's metrics and log
    # The metrics count an update of an unschedulable pod as a queue move, although the pod stays unschedulable.
    counts_refused_pods_update = _in(range(32, 33))
    logs_cached_volumes = _in(until(34))

    @property
    def spread_options(self) -> bool:
        return self.spread_min_domains and self.spread_label_keys and self.spread_node_policies

    @property
    def topology_labels(self) -> tuple[str, ...]:
        """The node labels that PodTopologyLabels admission copies to a pod when its feature gate is on."""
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
        """Whether the simulator was tested against this release's binaries.

        If it was not, unknown names in a config are warnings, and a wrong prediction skips a check instead of failing.
        """
        return self.minor in _PROVED

    @cached_property
    def is_newer_than_proved(self) -> bool:
        return self.minor > max(_PROVED)

    @cached_property
    def closest_proved(self) -> "Release":
        return min(RELEASES.values(), key=lambda release: (abs(release.minor - self.minor), -release.minor))

    @property
    def caveat(self) -> str:
        """The warning to show once for a release that the simulator was not tested against, or an empty string."""
        if self.proved:
            return ""
        basis = f"that it behaves like {self.closest_proved.version}"
        if self.minor > OLDEST:
            basis += f", adjusted by the release notes of 1.{min(self.minor, NEWEST_NOTED)}"
        return f"Kubernetes {self.name} is not proved against its binaries. labctl assumes {basis}."

    def gate(self, name: Gate) -> bool:
        return dict(self.moved_gates).get(name, gates.default(self.minor, name))

    def unmodelled_gate(self, moved: Mapping[str, bool]) -> str | None:
        """Return a scheduler's non-default gate that the simulator cannot model, as "Gate=value", or None.

        `moved` has the scheduler's non-default gates, and `self` has the gates under which the cluster's objects were
        read.
        """
        for gate, history in GATES.items():
            if gate in moved and history.moved is not Moved.FOLLOWED:
                has_both = history.moved is Moved.SHARED or (history.moved is Moved.SHARED_IF_OFF and not moved[gate])
                if not has_both or self.gate(gate) != moved[gate]:
                    return f"{gate}={str(moved[gate]).lower()}"
        return None

    def with_gates(self, values: Mapping[str, bool]) -> "Release":
        """Return this release with these gate values instead of its current ones.

        Unknown gates are kept for warnings.
        """
        usual: dict[str, bool] = {gate: gates.default(self.minor, gate) for gate in GATES if gate in values}
        moved = tuple(sorted(each for each in values.items() if usual.get(each[0]) != each[1]))
        return self if moved == self.moved_gates else replace(self, moved_gates=moved)


RELEASES = {f"1.{minor}": Release(minor, patch) for minor, patch in _PROVED.items()}
"""The releases whose binaries the simulator was tested against."""
INSTALLABLE = {name: release for name, release in RELEASES.items() if release.minor <= NEWEST_INSTALLABLE}
DEFAULT = list(INSTALLABLE.values())[-1]


def named(name: str | None) -> Release:
    """Return the release that a user named. The default is the newest release that the `local` target can install."""
    release = DEFAULT if name is None else nearest(name)
    if release.minor < OLDEST:
        raise InputError(f"Kubernetes {name} is older than labctl's models. Use 1.{OLDEST} or later.")
    return release


@lru_cache(maxsize=256)
def nearest(version: str) -> Release:
    """Return the release for a version in any common form, such as `1.30`, `v1.31.13-eks-ecaa3a6` or `v1.28.9+k3s1`."""
    found = re.fullmatch(r"[vV]?1\.([0-9]{1,3})(?:\.([0-9]{1,4}|[xX*]))?(?:[-+_.~][!-~]*)?", version.strip())
    if not found:
        raise InputError(f"{version!r} is not a Kubernetes version. Write one such as {DEFAULT.name}.")
    minor, patch = int(found[1]), found[2] or ""
    return RELEASES.get(f"1.{minor}") or Release(minor, int(patch) if patch.isdecimal() else 0)
