"""`labctl scheduler serve`"""

from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from labctl.analysis.inputs import files
from labctl.cli.analysis.options import Plugins, classes_in
from labctl.cli.options import InventoryFile, KubeVersion, On, Seed, Yes, confirm, opened
from labctl.common.errors import InputError, LabError
from labctl.course.pluginfile import Saves
from labctl.kube.config import from_configz, loader
from labctl.kube.objects.kinds import DEFAULT_SCHEDULER
from labctl.live.settings import ServeSettings, names_of
from labctl.live.threads import serving
from labctl.report.live import Lines
from labctl.report.progress import TerminalProgress
from labctl.targets import inventory as inventories
from labctl.targets.base import Target

USUAL_NAME = "labctl"


def command(
    plugins: Plugins = None,
    name: Annotated[
        str | None, typer.Option("--name", metavar="NAME", help=f"Its pods' schedulerName. Default: {USUAL_NAME}.")
    ] = None,
    config: Annotated[
        Path | None, typer.Option("--config", metavar="FILE", help="A scheduler config, for profiles and weights.")
    ] = None,
    on: On = None,
    seed: Seed = 0,
    kube_version: KubeVersion = None,
    inventory: InventoryFile = None,
    yes: Yes = False,
) -> None:
    """
    It binds only pods that name it as their schedulerName, and evicts no others. It loads the plugins again whenever
    their file is saved. It runs until Ctrl-C.
    """
    progress, lines = TerminalProgress(), Lines()
    target_name = inventories.find(inventory).target_name(on)
    if target_name == "sim":
        raise InputError(
            "sim has no API server to serve. Add --on local, or --on a cluster of your inventory.\n"
            "To try plugins offline, use `labctl simulate --plugins`."
        )
    saves, settings = plugins and Saves(plugins), _settings(name, config)
    classes = classes_in(plugins)
    if target_name == "local":  # Start it, but leave its lock to the commands that run meanwhile.
        with opened(on, inventory, kube_version, progress):
            pass
    with opened(on, inventory, kube_version, progress, read_only=True) as target:
        first = settings.config(target.release, classes)
        _refuse_taken(target, names_of(first))
        confirm(target, f"bind the pods whose schedulerName is {' or '.join(names_of(first))}", yes)
        for warning in filter(None, (target.release.caveat, *first.warnings)):
            if DEFAULT_SCHEDULER not in warning:  # That is rightly missing here.
                progress.note(f"warning: {warning}")

        def reload() -> None:
            if saves and saves.happened():
                try:
                    changed = settings.config(target.release, classes_in(plugins))
                except LabError as error:
                    lines.say(f"The plugins stay as they were: {error}")
                else:
                    watches.server.reconfigure(changed)
                    lines.plugins(changed, f"Reloaded {plugins}")

        with suppress(KeyboardInterrupt), serving(target, first, settings, lines.tell, seed=seed) as watches:
            if plugins:
                lines.plugins(first, f"Loaded {plugins}")
            lines.serving(first, target.name, len(watches.server.mirror.cluster.nodes))
            watches.run(reload)
        lines.stopped()


def _settings(name: str | None, config: Path | None) -> ServeSettings:
    if config is None:
        return ServeSettings(USUAL_NAME if name is None else name)
    source = files.source_of(config)
    document = loader.read_mapping(files.read_bytes(config), source)
    profiles = document.get("profiles")
    named = isinstance(profiles, list) and any(
        isinstance(each, dict) and each.get("schedulerName") for each in profiles
    )
    return ServeSettings(USUAL_NAME if name is None and not named else name, document, source)


def _refuse_taken(target: Target, names: list[str]) -> None:
    """Two schedulers with one name would race for every pod."""
    running = [answer for host in target.hosts if (answer := host.configz())]
    taken = {name for answer in running for name in names_of(from_configz(answer, target.release))}
    for name in (taken | {DEFAULT_SCHEDULER}).intersection(names):
        raise InputError(f'"{name}" is the name of the cluster\'s own scheduler. Give another with --name.')
