"""Applies the config defaults that depend on other fields or on the binary, mainly each profile's plugins."""

from labctl.kube.config.decoder import Decoder, version_of
from labctl.kube.config.effective import Weighted
from labctl.kube.config.registry import Binary
from labctl.kube.config.schema import ARGS
from labctl.kube.objects.kinds import DEFAULT_SCHEDULER, Object
from labctl.kube.versions.gates import Gate
from labctl.kube.versions.releases import Release

ALL = "*"
# VolumeBinding's default scoring shape under each feature gate that enables its scoring.
SHAPES: dict[Gate, list[Object]] = {
    "VolumeCapacityPriority": [{"utilization": 0, "score": 0}, {"utilization": 100, "score": 10}],
    "StorageCapacityScoring": [{"utilization": 0, "score": 10}, {"utilization": 100, "score": 0}],
}


def complete(document: Object, binary: Binary) -> None:
    """Fill in the remaining defaults of a decoded document, in place."""
    document.setdefault("enableContentionProfiling", document["enableProfiling"])
    version = version_of(document)
    for profile in document["profiles"]:
        profile.setdefault("schedulerName", DEFAULT_SCHEDULER if len(document["profiles"]) == 1 else "")
        defaults = binary.default_plugins(version)
        for point, custom in profile["plugins"].items():
            profile["plugins"][point] = _merged(defaults.get(point, []), custom)
        if version == "v1beta2":
            close_v1beta2(profile)
        _complete_args(profile, Decoder(binary.release.minor, version), binary)


def close_v1beta2(profile: Object) -> None:
    """Make a v1beta2 profile's merged plugin lists final, so that reading the profile again gives the same lists.

    v1beta2 ignores multiPoint and does not keep the `disabled` lists, so all defaults are disabled with `*`.
    """
    for plugins in profile["plugins"].values():
        plugins["disabled"] = [{"name": ALL, "weight": 0}]
    profile["plugins"]["multiPoint"] = {}


def names(plugin_set: Object, which: str = "enabled") -> list[str]:
    return [plugin["name"] for plugin in plugin_set.get(which, ())]


def weighted(plugin_set: Object) -> Weighted:
    return [(plugin["name"], plugin.get("weight", 0)) for plugin in plugin_set.get("enabled", ())]


def enabled_anywhere(profile: Object) -> set[str]:
    return {name for plugin_set in profile["plugins"].values() for name in names(plugin_set)}


def _merged(defaults: Weighted, custom: Object) -> Object:
    """Merge a point's `enabled` and `disabled` lists with its default plugins.

    A default plugin that is enabled again keeps its position and takes the new weight. Other plugins go last.
    """
    disabled, added = names(custom, "disabled"), weighted(custom)
    last = {name: index for index, (name, _) in enumerate(added)}
    kept = [(name, weight) for name, weight in defaults if name not in disabled and ALL not in disabled]
    replacing = {last[name] for name, _ in kept if name in last}
    enabled = [added[last[name]] if name in last else (name, weight) for name, weight in kept]
    enabled += [plugin for index, plugin in enumerate(added) if index not in replacing]
    lists = {"enabled": enabled, "disabled": [(name, 0) for name in disabled]}
    return {key: [{"name": n, "weight": w} for n, w in plugins] for key, plugins in lists.items() if plugins}


def has_binding_timeout(release: Release) -> bool:
    gated = release.gate("DRADeviceBindingConditions") and release.gate("DRAResourceClaimDeviceStatus")
    return gated and release.minor in ARGS["DynamicResourcesArgs"].fields["bindingTimeout"].span


def _complete_args(profile: Object, decoder: Decoder, binary: Binary) -> None:
    entries = profile.get("pluginConfig", [])
    for name in sorted(enabled_anywhere(profile) - {entry["name"] for entry in entries}):
        if decoder.args_type(name):
            entries.append({"name": name, "args": decoder.args(name, {}, "")})
            profile["pluginConfig"] = entries
    for entry in entries:
        if entry["name"] == "DynamicResources" and binary.release.gate("DRASchedulerFilterTimeout"):
            entry["args"].setdefault("filterTimeout", "10s")
        if entry["name"] == "DynamicResources" and has_binding_timeout(binary.release):
            entry["args"].setdefault("bindingTimeout", "10m0s")
        for gate, shape in SHAPES.items():
            if entry["name"] == "VolumeBinding" and binary.release.gate(gate) and not entry["args"].get("shape"):
                entry["args"]["shape"] = shape
