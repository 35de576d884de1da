"""Expands a profile's multiPoint and per-point lists into the plugins that run at each extension point."""

from labctl.common.errors import suggestion
from labctl.kube.config.defaults import ALL, enabled_anywhere, names, weighted
from labctl.kube.config.effective import ProfileConfig
from labctl.kube.config.registry import IN_TREE, PLACEMENT_POINTS, POINTS, Binary, Known
from labctl.kube.encoding.gotext import quote
from labctl.kube.objects.kinds import Object

_STRATEGY = "it was removed: set scoringStrategy.type to {} in NodeResourcesFit's pluginConfig"
_REPLACED = {
    "NodeResourcesMostAllocated": _STRATEGY.format("MostAllocated"),
    "NodeResourcesLeastAllocated": _STRATEGY.format("LeastAllocated"),
    "RequestedToCapacityRatio": _STRATEGY.format("RequestedToCapacityRatio"),
    "SelectorSpread": "it was removed: PodTopologySpread spreads by default",
    "DefaultPodTopologySpread": "it was removed: PodTopologySpread spreads by default",
    "NodeLabel": "it was removed: use NodeAffinity's addedAffinity",
    "ServiceAffinity": "it was removed: use inter-pod affinity",
    "NodePreferAvoidPods": "it was removed: use taints",
}


def expand(profile: Object, binary: Binary) -> ProfileConfig:
    """Return the expanded profile, or raise ValueError with the binary's error.

    A plugin that labctl does not know appears only at the extension points that name it directly.
    """
    known, sets = binary.plugins(), profile["plugins"]
    multi_point = names(sets["multiPoint"])
    lists = {}
    # preFilter goes first, since the binary's error for an unknown multiPoint plugin names that point.
    for point in sorted((*POINTS, *PLACEMENT_POINTS), key=lambda point: point != "preFilter"):
        own = sets.get(point, {})
        shared = [] if ALL in names(own, "disabled") else multi_point
        _check_known(point, names(own), shared, known, binary)
        shared = [name for name in shared if point in known.get(name, ()) and name not in names(own, "disabled")]
        lists[point] = _ordered(point, names(own), shared, binary)
    if enabled_anywhere(profile) <= known.keys():
        _check_required(lists, quote(profile["schedulerName"]))
    weights = _weights(sets, known)
    return ProfileConfig(
        scheduler_name=profile["schedulerName"],
        percentage_of_nodes_to_score=profile.get("percentageOfNodesToScore"),
        multi_point=weighted(sets["multiPoint"]),
        plugins={point: [(n, weights[n] if point == "score" else 0) for n in lists[point]] for point in POINTS},
        args={entry["name"]: entry["args"] for entry in profile.get("pluginConfig", ()) if "args" in entry},
    )


def about_unknown(name: str, known: Known) -> str:
    """Return a hint to append to a message about a plugin that the binary does not have."""
    if name in _REPLACED:
        return f" ({_REPLACED[name]})"
    if name in IN_TREE:
        return " (not in this release)"
    similar = [other for other in known if abs(len(other) - len(name)) <= 2]
    return suggestion(name, similar) or " (the stock image has no such plugin)"


def _interface(point: str) -> str:
    return f"{point[0].upper()}{point[1:]}Plugin"


def _check_known(point: str, own: list[str], shared: list[str], known: Known, binary: Binary) -> None:
    for name in own + shared:
        if name not in known and not binary.may_hold_more:
            raise ValueError(f"{_interface(point)} {quote(name)} does not exist{about_unknown(name, known)}")
    for name in own:
        if name in known and point not in known[name] and not binary.may_hold_more:
            raise ValueError(f"plugin {quote(name)} does not extend {_interface(point)} plugin")


def _ordered(point: str, own: list[str], shared: list[str], binary: Binary) -> list[str]:
    """Order a point's plugins: those listed both there and in multiPoint, then multiPoint only, then point only."""
    inherited = [name for name in shared if name not in own]
    for listed in (own, inherited):
        if len(set(listed)) < len(listed):
            twice = next(name for name in listed if listed.count(name) > 1)
            raise ValueError(f"plugin {quote(twice)} already registered as {quote(_interface(point))}")
    if binary.release.expansion_skips_overrides:
        first = _overrides_with_skips(own, shared)
    else:
        first = [name for name in own if name in shared]
    return first + inherited + [name for name in own if name not in first]


def _overrides_with_skips(own: list[str], shared: list[str]) -> list[str]:
    """Reproduce a bug in 1.25, which deletes from a slice while iterating, so it skips entries and repeats one."""
    slots = list(own)
    first: list[str] = []
    for index in range(len(slots)):
        if (name := slots[index]) not in shared:
            continue
        if name not in first:
            start, end = own.index(name) - len(set(first)), len(own) - len(set(first))
            slots[start : end - 1] = slots[start + 1 : end]
        first.append(name)
    return first


def _check_required(lists: dict[str, list[str]], profile: str) -> None:
    whose = f"for profile with scheduler name {profile}"
    if len(lists["queueSort"]) != 1:
        raise ValueError(f"only one queue sort plugin required {whose}, but got {len(lists['queueSort'])}")
    if not lists["bind"]:
        raise ValueError(f"at least one bind plugin is needed {whose}")


def _weights(sets: Object, known: Known) -> dict[str, int]:
    weights: dict[str, int] = {}
    shared = [plugin for plugin in weighted(sets["multiPoint"]) if "score" in known.get(plugin[0], ())]
    for name, weight in weighted(sets["score"]) + shared:
        if name in weights:
            continue
        if sum(weights.values()) < 0:  # Go subtracts the total from the largest int64, which wraps round
            raise ValueError("total score of Score plugins could overflow (a weight is negative)")
        weights[name] = weight or 1
    return weights
