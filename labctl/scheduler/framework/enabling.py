"""Enables a user's plugins in a scheduler config that does not enable them itself."""

from collections.abc import Iterable, Mapping
from copy import deepcopy

from msgspec.structs import replace

from labctl.kube.config import Config, loader
from labctl.kube.config.defaults import enabled_anywhere
from labctl.kube.config.registry import Binary
from labctl.kube.objects.kinds import Object
from labctl.scheduler.framework.interface import points_by_name


def enabled_in(config: Config, names: Iterable[str]) -> list[str]:
    """Return those of the named plugins that at least one profile enables."""
    enabled = {name for profile in config.document["profiles"] for name in enabled_anywhere(profile)}
    return [name for name in names if name in enabled]


def with_plugins(config: Config, binary: Binary, classes: Mapping[str, type], more: Iterable[str] = ()) -> Config:
    """Return the config with each plugin class enabled in every profile, using the class's `weight`.

    For each schedulerName in `more`, a copy of the first profile is added.
    """
    document, points = deepcopy(config.document), points_by_name(classes)
    profiles = document["profiles"]
    profiles += [deepcopy(profiles[0]) | {"schedulerName": name} for name in more]
    for profile in profiles:
        for name in [name for name in classes if name not in enabled_anywhere(profile)]:
            for point in points[name]:
                _enable(profile, point, name, getattr(classes[name], "weight", 1))
    binary = replace(binary, extra_plugins=points, custom=bool(config.unknown_plugins))
    return replace(loader.build(document, binary, "the config with your plugins"), classes=dict(classes))


def _enable(profile: Object, point: str, name: str, weight: int) -> None:
    """Enable the plugin directly at one extension point, because v1beta2 configs have no multiPoint."""
    plugins = profile["plugins"].setdefault(point, {})
    if point == "queueSort":  # a profile can have only one QueueSort plugin
        plugins["enabled"] = [each for each in plugins.get("enabled", ()) if each["name"] != "PrioritySort"]
        plugins["disabled"] = [*plugins.get("disabled", ()), {"name": "PrioritySort"}]
    plugins["enabled"] = [*plugins.get("enabled", ()), {"name": name, "weight": weight if point == "score" else 0}]
