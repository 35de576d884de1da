"""Generates scheduler configs, with varied API versions, profiles, enabled plugins, weights and plugin args."""

from labctl.conform.generate import placement
from labctl.conform.generate.choices import BATTERIES, FPGA, GPU, HUGEPAGES, Choices, present
from labctl.kube.objects.kinds import Object

RESOURCES = ("cpu", "memory", "ephemeral-storage", GPU, HUGEPAGES, "pods")
BOTH = ("TaintToleration", "NodeAffinity", "NodeResourcesFit", "PodTopologySpread", "InterPodAffinity")
BALANCE = "NodeResourcesBalancedAllocation"
PRE_FILTERS = ("NodeAffinity", "NodePorts", "NodeResourcesFit", "VolumeBinding", "InterPodAffinity")
SCORES = (*BOTH, BALANCE, "ImageLocality")
FILTERS = (*BOTH, "NodeUnschedulable", "VolumeRestrictions", "NodeVolumeLimits", "VolumeZone", "NodeName")
NEEDED = ("PrioritySort", "NodePorts", "VolumeBinding", "DefaultPreemption", "DefaultBinder")


def _named(names: list[str]) -> list[Object]:
    return [{"name": name} for name in names]


def _weighted(dice: Choices, names: list[str]) -> list[Object]:
    return [present(name=name, weight=dice.pick(None, 0, 1, 2, 5, 7, 100)) for name in names]


def _fit(dice: Choices) -> Object:
    strategy: Object = {"type": dice.pick("LeastAllocated", "MostAllocated", "RequestedToCapacityRatio")}
    if dice.chance(0.8):
        strategy["resources"] = _weighted(dice, dice.pick(["cpu", "memory"], dice.some(RESOURCES, 5)))
    if strategy["type"] == "RequestedToCapacityRatio":
        points = sorted(dice.some((0, 10, 33, 70, 100), 4))
        shape = [{"utilization": utilization, "score": dice.randint(0, 10)} for utilization in points]
        strategy["requestedToCapacityRatio"] = {"shape": shape}
    return present(
        scoringStrategy=strategy,
        ignoredResources=dice.maybe(0.15, dice.some((GPU, FPGA, "cpu", HUGEPAGES, BATTERIES))),
        ignoredResourceGroups=dice.maybe(0.15, ["example.test"]),
    )


def _arguments(dice: Choices) -> list[Object]:
    defaults = dice.maybe(0.85, placement.spread_constraints(dice, lambda: None))
    arguments = {
        "NodeResourcesFit": dice.maybe(0.55, _fit(dice)),
        BALANCE: dice.maybe(0.25, {"resources": _named(dice.some(RESOURCES, 5))}),
        "PodTopologySpread": dice.maybe(0.25, present(defaultingType="List", defaultConstraints=defaults)),
        "NodeAffinity": dice.maybe(0.15, {"addedAffinity": placement.node_affinity(dice, dice.chance(0.5), True)}),
        "InterPodAffinity": dice.maybe(
            0.3,
            present(
                hardPodAffinityWeight=dice.pick(None, 0, 40, 100),
                ignorePreferredTermsOfExistingPods=dice.maybe(0.5 * (dice.minor > 25), True),
            ),
        ),
        # With fewer candidates than nodes, preemption would sample the nodes at random.
        "DefaultPreemption": dice.maybe(0.1, {"minCandidateNodesPercentage": 100, "minCandidateNodesAbsolute": 1}),
    }
    return [{"name": name, "args": args} for name, args in arguments.items() if args is not None]


def _plugins(dice: Choices, multi_point: bool) -> Object:
    """Generate a profile's plugin lists. Enabling a default plugin again changes its weight or its position."""
    scores = dice.sample(SCORES, len(SCORES))
    filters = dice.sample(FILTERS, len(FILTERS))
    most = 2 if dice.minor == 25 else 3  # given three, 1.25 runs one of them twice, which is not modelled
    choices: list[tuple[str, Object]] = [
        ("score", {"disabled": _named(scores[:1]), "enabled": _weighted(dice, scores[1:3])}),
        ("score", {"enabled": _weighted(dice, scores[:most])}),
        ("score", {"disabled": _named(["*"]), "enabled": _weighted(dice, scores[: dice.randint(0, 3)])}),
        ("filter", {"disabled": _named(filters[:1])}),
        ("filter", {"enabled": _named(filters[:most])}),
        ("filter", {"disabled": _named(filters[:2]), "enabled": _named(filters[1:3])}),
        ("preFilter", {"disabled": _named([dice.pick("NodeAffinity", "VolumeZone", "NodeVolumeLimits")])}),
        ("preFilter", {"enabled": _named(dice.some(PRE_FILTERS, most))}),
        ("filter", {"disabled": _named(["*"]), "enabled": _named(filters[: dice.randint(0, 6)])}),
        ("preScore", {"disabled": _named(dice.some(("NodeAffinity", "NodeResourcesFit", BALANCE)))}),
        ("postFilter", {"disabled": _named([dice.pick("*", "DefaultPreemption", "DynamicResources")])}),
    ]
    plugins = dict(dice.some(choices))
    if multi_point and dice.chance(0.35):
        # A plugin that is disabled in multiPoint but enabled at one point would fail without its PreFilter or PreScore.
        unused = [name for name in dict.fromkeys(scores + filters) if name not in str(plugins)]
        plugins["multiPoint"] = present(
            disabled=dice.maybe(0.6, _named(dice.some(unused))), enabled=_weighted(dice, dice.some(scores))
        )
    elif multi_point and dice.chance(0.15):
        kept = sorted({*dice.sample(scores + filters, 10), *NEEDED, *["SchedulingGates"] * (dice.minor > 25)})
        dice.shuffle(kept)
        return {"multiPoint": {"disabled": _named(["*"]), "enabled": _weighted(dice, kept)}}
    return plugins


def config(dice: Choices) -> Object:
    version = dice.pick("v1", "v1beta3", "v1beta2") if dice.minor == 25 else "v1"
    profiles = []
    for name in ("default-scheduler", "second", "third")[: dice.pick(1, 1, 2, 3)]:
        profile: Object = {"schedulerName": name}
        if name != "default-scheduler" or dice.chance(0.6):
            profile |= present(
                pluginConfig=_arguments(dice) or None,
                plugins=dice.maybe(0.5, _plugins(dice, multi_point=version != "v1beta2")),
                percentageOfNodesToScore=dice.maybe(0.3 * (dice.minor > 25), dice.pick(0, 1, 60, 85, 100)),
            )
        profiles.append(profile)
    return present(
        apiVersion=f"kubescheduler.config.k8s.io/{version}",
        kind="KubeSchedulerConfiguration",
        percentageOfNodesToScore=dice.maybe(0.5, dice.pick(0, 1, 55, 70, 90, 100)),
        profiles=profiles,
    )
