"""A component's settings that belong to the standing exercise. Each is undone only while it is still labctl's."""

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
    ledger = store.journal.ledgers.get(component)
    if ledger is None:
        return {}
    return _from_undo(store, ledger) if ledger.undo else ledger.settings


def taken(store: JournalStore, plan: Plan, component: str = SCHEDULER) -> Settings:
    """After a change by the exercise. It may set any field or flag for a while, but leaves others' profiles alone."""
    known = dict(held(store, component))
    for path, (old, new) in plan.replaced.items():
        if path.startswith(PROFILE) and old is not None and not is_ours(known.get(path), old):
            as_stock_or_same = path == DEFAULT_PROFILE and NAMED_DEFAULT | old in (NAMED_DEFAULT, new)
            if not as_stock_or_same:
                raise NotOurs(f"it would replace your {path} in {store.host.name}:{plan.config_path}")
        known[path] = overwritten(known.get(path), old, new)
    return known


def released(store: JournalStore, plan: Plan, change: SettingsChange) -> Settings:
    """After a change by the user, who owns all that it names from then on."""
    return {
        path: setting
        for path, setting in held(store).items()
        if path not in plan.replaced and not settings.is_named_by(path, change)
    }


def undoing(store: JournalStore, component: str, defaults: Mapping[str, Any]) -> SettingsChange | None:
    """A field that had been unset gets its value in `defaults`, if any."""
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
    """A file that was edited while the exercise stood has its settings too. `--accept` now keeps it without them."""
    ledger = store.journal.ledgers.get(component)
    if not (ledger and ledger.newer):
        return
    if kept := kept_with(store, ledger, ledger.newer.files, undone):
        newer = replace(ledger.newer, files=ledger.newer.files | {path: ledger.written[path] for path in kept})
        store.record(ledgers=store.journal.ledgers | {component: replace(ledger, newer=newer)})


def kept_with(store: JournalStore, ledger: Ledger, accepted: Files, known: Settings) -> Files:
    """Those of the accepted files that are not the baseline's, if any of these settings is in them."""
    kept = {path: each for path, each in accepted.items() if each != ledger.baseline.files[path]}
    try:
        values = _values(ledger.manifest, _reader(store, kept), known)
    except InputError:  # a broken file, which has been mended since
        return {}
    return kept if any(is_ours(setting, values.get(path)) for path, setting in known.items()) else {}


def plan_for(
    target: Target, store: JournalStore, component: str, defaults: Mapping[str, Any], salt: str = ""
) -> Plan | None:
    """None if there is nothing to undo."""
    if not (change := undoing(store, component, defaults)):
        return None
    if component == SCHEDULER:
        return survey.scheduler_plan(target, store, change, salt=salt)
    return survey.apiserver_plan(store, change.flags, keep_gates=False)


def _reader(store: JournalStore, files: Files) -> Callable[[str], bytes | None]:
    """These versions, and the host's present file where there is none."""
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
    """labctl 0.1 stored only the changes that undo an exercise. Its own values are in the files that it last wrote."""
    earlier = {name: text for undo in reversed(ledger.undo) for name, text in undo.flags.items()}
    document, flags = _read(ledger.manifest, _reader(store, ledger.written), list(earlier))
    before = settings.of_config(reduce(moves.with_change, reversed(ledger.undo), document))
    before |= {FLAG + name: text for name, text in earlier.items()}
    differing = settings.differing(before, settings.of_config(document) | flags)
    return {path: Setting(old, (new,)) for path, (old, new) in differing.items()}
