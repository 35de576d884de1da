"""Decides which scheduler configs and profiles get the user's Python plugins from `--plugins`."""

from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from labctl.cluster.files.read import ClusterFiles
from labctl.common.progress import Progress
from labctl.kube.config import Config
from labctl.kube.config.registry import Binary
from labctl.scheduler.framework.enabling import enabled_in, with_plugins
from labctl.scheduler.plugins import PLUGINS


def joined(
    configs: Sequence[tuple[str, Config]],
    classes: Mapping[str, type],
    binary: Binary,
    files: ClusterFiles,
    progress: Progress,
    *,
    first_is_baseline: bool,
) -> list[tuple[str, Config]]:
    """Return the configs with the user's plugin classes added.

    If any config enables one of the plugins by name, only the plugins that each config names are enabled. Otherwise all
    are enabled in every profile, except in a first config that is the baseline of a comparison.
    """
    new = [name for name in classes if name not in PLUGINS]
    named = {name for _, config in configs for name in enabled_in(config, new)}
    if named and (idle := [name for name in new if name not in named]):
        progress.note(f"No profile enables {', '.join(idle)}, so it has no effect.")
    waiting = files.scheduler_names()
    others = [] if named else sorted(waiting - {each.scheduler_name for _, c in configs for each in c.profiles})
    if not named:
        progress.note(f"Enabled beside the config's own plugins: {', '.join(classes)}.")
    if others:
        progress.note(
            f"Pods with the schedulerName {' or '.join(others)} are scheduled too, as `scheduler serve` would."
        )
    result = []
    for place, (name, config) in enumerate(configs):
        if first_is_baseline and not place:
            result.append((name, with_plugins(config, binary, {}, others)))
        elif named:
            result.append((name, replace(config, classes=dict(classes))))
        else:
            result.append((f"{name}+plugins", with_plugins(config, binary, classes, others)))
    return result
