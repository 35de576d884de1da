"""The modelled Kubernetes releases, and all that differs between them."""

import re

from msgspec import Struct
from msgspec.structs import replace

from labctl.errors import InputError


class Release(Struct, frozen=True):
    """The defaults are the oldest release's behaviour. Each later one lists what it changed, below."""

    minor: int
    patch: int

    # Pod fields that the API server keeps. Without the feature it drops them.
    scheduling_gates: bool = False
    sidecars: bool = False
    spread_options: bool = False  # minDomains, matchLabelKeys and the node inclusion policies
    affinity_label_keys: bool = False  # matchLabelKeys and mismatchLabelKeys in pod affinity
    pod_level_resources: bool = False
    topology_labels: tuple[str, ...] = ()  # what PodTopologyLabels admission copies, once its gate is on

    # Filtering
    first_refusal_ends_filtering: bool = False
    fit_ignores_unrequested: bool = False
    oversize_is_unresolvable: bool = False
    only_all_terms_conflict: bool = False  # otherwise one self-contradicting matchFields term refuses the pod
    tolerates_missing_named_node: bool = False
    sidecars_hold_ports: bool = False
    resize_status_counts: bool = False
    empty_spread_selector_counts_nothing: bool = False
    first_fit_without_scores: bool = False
    affinity_skips_unopposed: bool = False  # and so overlooks the anti-affinity of nominated pods
    namespace_selector_lingers: bool = False  # once resolved to names, it is still tried on a namespace with no labels

    # Volumes
    read_write_once_pod: bool = False
    local_volumes_name_nodes: bool = False  # in PreFilter, by their affinity for a hostname
    volume_zones_read_once: bool = False  # for the pod, before any node; otherwise only on nodes that have a zone
    old_zone_labels_match_new: bool = False
    volume_limits_in_allocatable: bool = True  # as well as in the CSINode
    attachments_count: bool = False
    volume_attributes_classes: bool = False

    # Scoring
    spread_skips_unconstrained: bool = False
    balance_skips_best_effort: bool = False
    overhead_cpu_scored_in_milli: bool = False  # otherwise in whole cores, taken for millicores
    bound_sidecars_add_in_score: bool = False
    init_images_count: bool = False
    image_spread_is_current: bool = False  # otherwise a node sees only the nodes that were added before it

    # Preemption and retries
    excluded_nodes_are_hopeless: bool = False
    waits_only_for_preempted: bool = False  # otherwise for any terminating pod on the nominated node
    victims_sorted_by_priority: bool = False  # otherwise those that break a budget come first
    queueing_hints: bool = False

    # Wording
    pre_filter_message_stands_alone: bool = False  # otherwise it is counted once for each node
    names_excluded_nodes: bool = False
    names_the_taint: bool = True
    volume_affinity_reworded: bool = False
    claim_in_use_reworded: bool = False
    preemptor_named_by_uid: bool = False  # in the Event on its victim

    @property
    def name(self) -> str:
        return f"1.{self.minor}"

    @property
    def version(self) -> str:
        return f"1.{self.minor}.{self.patch}"


_V25 = Release(25, 3)
_V29 = replace(
    _V25,
    minor=29,
    patch=4,
    scheduling_gates=True,
    sidecars=True,
    spread_options=True,
    first_refusal_ends_filtering=True,
    fit_ignores_unrequested=True,
    only_all_terms_conflict=True,
    empty_spread_selector_counts_nothing=True,
    affinity_skips_unopposed=True,
    spread_skips_unconstrained=True,
    overhead_cpu_scored_in_milli=True,
    image_spread_is_current=True,
    waits_only_for_preempted=True,
    pre_filter_message_stands_alone=True,
    preemptor_named_by_uid=True,
    read_write_once_pod=True,
    local_volumes_name_nodes=True,
    volume_zones_read_once=True,
    old_zone_labels_match_new=True,
)
_V30 = replace(
    _V29,
    minor=30,
    patch=3,
    tolerates_missing_named_node=True,
    first_fit_without_scores=True,
    init_images_count=True,
    excluded_nodes_are_hopeless=True,
)
_V31 = replace(
    _V30,
    minor=31,
    patch=4,
    affinity_label_keys=True,
    victims_sorted_by_priority=True,
    local_volumes_name_nodes=False,
)
_V32 = replace(
    _V31,
    minor=32,
    patch=3,
    bound_sidecars_add_in_score=True,
    queueing_hints=True,
    names_excluded_nodes=True,
    volume_limits_in_allocatable=False,
    attachments_count=True,
)
_V33 = replace(
    _V32,
    minor=33,
    patch=4,
    topology_labels=("topology.k8s.io/zone", "topology.k8s.io/region"),
    resize_status_counts=True,
    balance_skips_best_effort=True,
    volume_affinity_reworded=True,
)
_V34 = replace(
    _V33,
    minor=34,
    patch=3,
    pod_level_resources=True,
    topology_labels=("topology.kubernetes.io/zone", "topology.kubernetes.io/region"),
    oversize_is_unresolvable=True,
    sidecars_hold_ports=True,
    namespace_selector_lingers=True,
    names_the_taint=False,
    volume_attributes_classes=True,
    claim_in_use_reworded=True,
)

RELEASES = {release.name: release for release in (_V25, _V29, _V30, _V31, _V32, _V33, _V34)}
NEWEST = list(RELEASES.values())[-1]


def named(name: str | None) -> Release:
    """The release that a user asked for, as `1.30`, `v1.30` or `1.30.3`. The default is the newest."""
    if name is None:
        return NEWEST
    for release in RELEASES.values():
        if name.removeprefix("v") in (release.name, release.version):
            return release
    raise InputError(f"Kubernetes {name} is not modelled. Choose from {', '.join(RELEASES)}.")


def nearest(version: str) -> Release:
    """The model to use for a real cluster that reports `version`, such as `v1.28.9+k3s1`."""
    found = re.match(r"v?1\.(\d+)", version)
    if not found:
        raise InputError(f"{version!r} is not a Kubernetes version")
    return min(RELEASES.values(), key=lambda release: (abs(release.minor - int(found[1])), -release.minor))
