"""Puts a user's plugins into a config, where its author has not."""

from collections.abc import Iterable, Mapping
from copy import deepcopy

from msgspec.structs import replace

from labctl.kube.config import Config, loader
from labctl.kube.config.defaults import enabled_anywhere
from labctl.kube.config.registry import Binary
from labctl.kube.objects.kinds import Object
from labctl.scheduler.framework.interface import points_by_name


def enabled_in(config: Config, names: Iterable[str]) -> list[str]:
    """Those of these plugins that some profile enables."""
    enabled = {name for profile in config.document["profiles"] for name in enabled_anywhere(profile)}
    return [name for name in names if name in enabled]


def with_plugins(config: Config, binary: Binary, classes: Mapping[str, type], more: Iterable[str] = ()) -> Config:
    """With each class enabled in every profile, at its `weight`. `more` are schedulerNames for copies of the first."""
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
    """At the point itself, since v1beta2 has no multiPoint."""
    plugins = profile["plugins"].setdefault(point, {})
    if point == "queueSort":  # there can be only one
        plugins["enabled"] = [each for each in plugins.get("enabled", ()) if each["name"] != "PrioritySort"]
        plugins["disabled"] = [*plugins.get("disabled", ()), {"name": "PrioritySort"}]
    plugins["enabled"] = [*plugins.get("enabled", ()), {"name": name, "weight": weight if point == "score" else 0}]
