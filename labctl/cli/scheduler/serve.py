"""`labctl scheduler serve`"""

import time
from collections.abc import Callable
from contextlib import closing, suppress
from itertools import count
from pathlib import Path
from typing import Annotated, cast

import typer

from labctl.analysis.inputs import files
from labctl.cli.analysis.options import Plugins, classes_in
from labctl.cli.options import InventoryFile, KubeVersion, On, Seed, Yes, confirm, opened
from labctl.common.errors import InputError, LabError, TargetError
from labctl.course.pluginfile import Saves
from labctl.kube.config import Config, loader
from labctl.kube.objects.kinds import DEFAULT_SCHEDULER
from labctl.live.election import Election, ElectionSettings, Term
from labctl.live.settings import ServeSettings, names_of
from labctl.live.threads import serving
from labctl.report.live import Lines
from labctl.report.progress import TerminalProgress
from labctl.surgery.rollout import survey
from labctl.targets import inventory as inventories
from labctl.targets.base import Target
from labctl.targets.rest import RestApi

DEFAULT_NAME = "labctl"


def command(
    plugins: Plugins = None,
    name: Annotated[
        str | None, typer.Option("--name", metavar="NAME", help=f"The schedulerName to serve. Default: {DEFAULT_NAME}.")
    ] = None,
    config: Annotated[
        Path | None, typer.Option("--config", metavar="FILE", help="A KubeSchedulerConfiguration to run with.")
    ] = None,
    on: On = None,
    seed: Seed = 0,
    kube_version: KubeVersion = None,
    inventory: InventoryFile = None,
    yes: Yes = False,
) -> None:
    """
    The scheduler runs until Ctrl-C. It binds and evicts only pods whose schedulerName is its name, and reloads the
    plugins whenever their file is saved. It holds a Lease for its name, so a second process with the same name waits,
    and takes over when the first stops.
    """
    progress, lines = TerminalProgress(), Lines()
    known = inventories.find(inventory)
    target_name = known.target_name(on)
    if target_name == "sim":
        raise InputError(
            "The simulated cluster has no real API server. Add --on local or --on kind, or name a cluster of yours.\n"
            "To try plugins offline, use `labctl simulate --plugins`."
        )
    saves, settings = plugins and Saves(lambda: [plugins]), _settings(name, config)
    classes = classes_in(plugins)
    if not known.belongs_to_user(
        target_name
    ):  # Start the cluster, then release its lock so that other commands can run.
        with opened(on, inventory, kube_version, progress):
            pass
    with opened(on, inventory, kube_version, progress, read_only=True) as target:
        current = settings.config(target.release, classes)
        _refuse_taken(target, names_of(current))
        confirm(target, f"bind the pods whose schedulerName is {' or '.join(names_of(current))}", yes)
        for warning in filter(None, (target.release.caveat, *settings.warnings(current))):
            progress.note(f"warning: {warning}")

        def schedule(term: Term) -> None:
            """Schedule pods from a fresh list of the cluster, until the term of leadership is over."""

            def between_steps() -> None:
                nonlocal current
                if term.is_over():
                    watches.stop.set()
                elif saves and saves.happened():
                    try:
                        current = settings.config(target.release, classes_in(plugins))
                    except LabError as error:
                        lines.say(f"The plugin file has an error, so the previous plugins stay in use: {error}")
                    else:
                        watches.server.reconfigure(current)
                        lines.plugins(current, f"Reloaded {plugins}")

            with serving(target, current, settings, lines.report, seed=seed, term=term) as watches:
                lines.serving(current, target.name, len(watches.server.mirror.cluster.nodes))
                watches.run(between_steps)

        if plugins:
            lines.plugins(current, f"Loaded {plugins}")
        with suppress(KeyboardInterrupt):
            _while_leading(target, current, lines, schedule)
        lines.stopped()


def _while_leading(target: Target, config: Config, lines: Lines, schedule: Callable[[Term], None]) -> None:
    """Call `schedule` each time that this process becomes the leader."""
    settings = ElectionSettings.of(config)
    election = Election(cast(RestApi, target.api), names_of(config), settings, lines.say)
    with closing(election):
        for earlier_terms in count():
            term = election.lead()
            try:
                schedule(term)
                lines.say(f"Stopped scheduling, because the Lease could not be renewed: {term.problem}.")
            except TargetError as error:
                if not earlier_terms:
                    raise
                lines.say(f"Could not resume scheduling, and will try again: {error}")
                time.sleep(settings.retry_period)


def _settings(name: str | None, config: Path | None) -> ServeSettings:
    """Read --config, if given. The default name applies only if neither --name nor the config gives one."""
    if config is None:
        return ServeSettings(DEFAULT_NAME if name is None else name)
    source = files.source_of(config)
    document = loader.read_mapping(files.read_bytes(config), source)
    profiles = document.get("profiles")
    named = isinstance(profiles, list) and any(
        isinstance(each, dict) and each.get("schedulerName") for each in profiles
    )
    return ServeSettings(DEFAULT_NAME if name is None and not named else name, document, source)


def _refuse_taken(target: Target, names: list[str]) -> None:
    """Refuse a name that the cluster's own scheduler uses, since the two would race for every pod."""
    configs = filter(None, (survey.current_config(target, host) for host in target.hosts))
    taken = {name for config in configs for name in names_of(config)}
    for name in (taken | {DEFAULT_SCHEDULER}).intersection(names):
        raise InputError(f'"{name}" is the name of the cluster\'s own scheduler. Give another with --name.')
