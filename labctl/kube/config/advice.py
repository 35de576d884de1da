"""Warnings about a config that the scheduler accepts, but that probably does not do what its author intended."""

from collections.abc import Iterator

from labctl.common.errors import suggestion
from labctl.kube.config.decoder import version_of
from labctl.kube.config.defaults import ALL, enabled_anywhere, names
from labctl.kube.config.effective import ProfileConfig
from labctl.kube.config.expansion import about_unknown
from labctl.kube.config.registry import IN_TREE, Binary
from labctl.kube.encoding.gotext import quote
from labctl.kube.objects.kinds import DEFAULT_SCHEDULER, Object
from labctl.kube.versions.gates import stages
from labctl.kube.versions.releases import Release


def on_written(document: Object, binary: Binary) -> Iterator[str]:
    """Yield warnings about the config as it was written, before its plugins are merged with the defaults."""
    version, known = version_of(document), binary.plugins()
    if version != "v1":
        yield f"{version} is deprecated, and newer releases refuse it: move to v1"
    defaults = binary.default_plugins(version)
    weights = dict(defaults.get("multiPoint") or defaults["score"])
    for index, profile in enumerate(document["profiles"]):
        for point, plugins in profile["plugins"].items():
            at = f"profiles[{index}].plugins.{point}"
            if point == "multiPoint" and version == "v1beta2" and plugins:
                yield f"{at} is ignored in v1beta2"
            for name in names(plugins, "disabled"):
                if name != ALL and name not in known and not binary.custom:
                    yield f"{at} disables {quote(name)}, which does not exist{about_unknown(name, known)}"
            for plugin in plugins.get("enabled", ()):
                if point == "score" or (point == "multiPoint" and "score" in known.get(plugin["name"], ())):
                    yield from _on_weight(plugin, at, weights.get(plugin["name"], 1))


def _on_weight(plugin: Object, at: str, default: int) -> Iterator[str]:
    if plugin.get("weight") == 0 and default:
        yield f"{at}: {plugin['name']} has weight 0, which acts as 1. To turn it off, list it under disabled"
    if "weight" not in plugin and default > 1:
        yield f"{at}: {plugin['name']} is enabled without a weight, so it gets 1 and not its default of {default}"


def on_unknown(release: Release, plugins: list[str], fields: list[str]) -> Iterator[str]:
    """Yield a warning for each unknown plugin, field or gate, if labctl was not tested against this release."""
    if not release.proved:
        yield from (assumption(f"unknown plugin {quote(name)}{suggestion(name, IN_TREE)}", release) for name in plugins)
        yield from (assumption(field, release) for field in fields)
        unknown = [gate for gate, _ in release.moved_gates if stages(release.minor).get(gate) is None]
        yield from (assumption(f"unknown feature gate {quote(gate)}", release) for gate in unknown)


def assumption(unknown: str, release: Release) -> str:
    return f"{unknown}: labctl assumes that {release.name} has it, and that it does not change where pods go"


def on_effective(document: Object, profiles: list[ProfileConfig], binary: Binary) -> Iterator[str]:
    """Yield warnings about the effective config, after its defaults are applied and multiPoint is expanded."""
    if all(profile.scheduler_name != DEFAULT_SCHEDULER for profile in profiles):
        yield f"no profile is named {DEFAULT_SCHEDULER}, so ordinary pods would stay Pending"
    known = binary.plugins()
    for index, profile in enumerate(profiles):
        enabled = enabled_anywhere(document["profiles"][index])
        for name in profile.args:
            if name not in enabled:
                why = (
                    "is not enabled"
                    if name in known or binary.custom
                    else f"does not exist{about_unknown(name, known)}"
                )
                yield f"profiles[{index}].pluginConfig: the args for {quote(name)} are ignored, since it {why}"
        for point, plugins in profile.plugins.items():
            if len(set(plugins)) < len(plugins):
                yield f"profiles[{index}].plugins.{point}: a bug in this release runs one of these plugins twice"
