"""Tracking which of a component's settings the active exercise has changed, and undoing them.

A setting is undone only if it still has a value that labctl gave it, so a later change by the user is kept.
"""

from collections.abc import Callable, Mapping
from functools import reduce
from typing import Any

from msgspec.structs import replace

from labctl.common.errors import InputError, NotOurs
from labctl.kube.component.descriptor import SCHEDULER
from labctl.kube.component.startup import read_static_pod
from labctl.kube.config import loader
from labctl.kube.objects.kinds import Object
from labctl.surgery.editing import moves, settings
from labctl.surgery.editing.change import Plan, SettingsChange
from labctl.surgery.editing.settings import DEFAULT_PROFILE, FLAG, NAMED_DEFAULT, PROFILE
from labctl.surgery.journal.entries import Files, Ledger, Setting, is_ours, overwritten
from labctl.surgery.journal.store import JournalStore
from labctl.surgery.rollout import survey
from labctl.targets.base import Target

Settings = dict[str, Setting]


def held(store: JournalStore, component: str = SCHEDULER) -> Settings:
    """Return the component's settings that the active exercise has changed on this host."""
    ledger = store.journal.ledgers.get(component)
    if ledger is None:
        return {}
    return _from_undo(store, ledger) if ledger.undo else ledger.settings


def taken(store: JournalStore, plan: Plan, component: str = SCHEDULER) -> Settings:
    """Return the exercise's settings as they will be after the exercise applies `plan`.

    An exercise may change any field or flag, but raises NotOurs if it would replace one of the user's profiles.
    """
    known = dict(held(store, component))
    for path, (old, new) in plan.replaced.items():
        if path.startswith(PROFILE) and old is not None and not is_ours(known.get(path), old):
            as_stock_or_same = path == DEFAULT_PROFILE and NAMED_DEFAULT | old in (NAMED_DEFAULT, new)
            if not as_stock_or_same:
                raise NotOurs(f"it would replace your {path} in {store.host.name}:{plan.config_path}")
        known[path] = overwritten(known.get(path), old, new)
    return known


def released(store: JournalStore, plan: Plan, change: SettingsChange) -> Settings:
    """Return the exercise's settings as they will be after the user applies `change`.

    Every setting that the change names belongs to the user from then on.
    """
    return {
        path: setting
        for path, setting in held(store).items()
        if path not in plan.replaced and not settings.is_named_by(path, change)
    }


def undoing(store: JournalStore, component: str, defaults: Mapping[str, Any]) -> SettingsChange | None:
    """Return the change that undoes the exercise's settings, or None if there is nothing to undo.

    A field that was unset before the exercise gets its value from `defaults`, if that has one.
    """
    if not (known := held(store, component)):
        return None
    now = _values(store.manifest(component), store.host.read, known)
    wanted = {
        path: defaults.get(path) if setting.before is None else setting.before
        for path, setting in known.items()
        if is_ours(setting, now.get(path))
    }
    return settings.change_to(wanted, now) if wanted else None


def drop_from_accepted(store: JournalStore, component: str, undone: Settings) -> None:
    """Make a later `restore --accept` keep the user's edited files without the settings that were just undone.

    A file that the user edited while the exercise was active also contains the exercise's settings.
    """
    ledger = store.journal.ledgers.get(component)
    if not (ledger and ledger.newer):
        return
    if kept := kept_with(store, ledger, ledger.newer.files, undone):
        newer = replace(ledger.newer, files=ledger.newer.files | {path: ledger.written[path] for path in kept})
        store.record(ledgers=store.journal.ledgers | {component: replace(ledger, newer=newer)})


def kept_with(store: JournalStore, ledger: Ledger, accepted: Files, known: Settings) -> Files:
    """Return the accepted files that differ from the originals, if they contain any of the `known` settings."""
    kept = {path: each for path, each in accepted.items() if each != ledger.baseline.files[path]}
    try:
        values = _values(ledger.manifest, _reader(store, kept), known)
    except InputError:  # The stored file is invalid, and has been fixed since.
        return {}
    return kept if any(is_ours(setting, values.get(path)) for path, setting in known.items()) else {}


def plan_for(
    target: Target, store: JournalStore, component: str, defaults: Mapping[str, Any], salt: str = ""
) -> Plan | None:
    """Plan the edits that undo the exercise's settings on one host. Returns None if there is nothing to undo."""
    if not (change := undoing(store, component, defaults)):
        return None
    if component == SCHEDULER:
        return survey.scheduler_plan(target, store, change, salt=salt)
    return survey.apiserver_plan(store, change.flags, keep_gates=False)


def _reader(store: JournalStore, files: Files) -> Callable[[str], bytes | None]:
    """Return a function that reads a path from `files`, or from the host if `files` has no version of it."""
    return lambda path: store.data(version) if (version := files.get(path)) else store.host.read(path)


def _values(manifest: str, read: Callable[[str], bytes | None], known: Settings) -> settings.Values:
    document, flags = _read(manifest, read, [path.removeprefix(FLAG) for path in known if path.startswith(FLAG)])
    return settings.of_config(document) | flags


def _read(manifest: str, read: Callable[[str], bytes | None], flags: list[str]) -> tuple[Object, settings.Values]:
    pod = read_static_pod(read(manifest) or b"", manifest)
    path = survey.config_path(pod)
    text = read(path) if path else None
    return loader.read_mapping(text, path) if path and text else {}, settings.of_flags(pod, flags)


def _from_undo(store: JournalStore, ledger: Ledger) -> Settings:
    """Work out the exercise's settings from a journal of labctl 0.1.

    That release stored only the changes that undo an exercise. The exercise's own values are in the files that it last
    wrote.
    """
    earlier = {name: text for undo in reversed(ledger.undo) for name, text in undo.flags.items()}
    document, flags = _read(ledger.manifest, _reader(store, ledger.written), list(earlier))
    before = settings.of_config(reduce(moves.with_change, reversed(ledger.undo), document))
    before |= {FLAG + name: text for name, text in earlier.items()}
    differing = settings.differing(before, settings.of_config(document) | flags)
    return {path: Setting(old, (new,)) for path, (old, new) in differing.items()}
