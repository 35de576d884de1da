"""Preparing one host's part of a change, either from a plan or back to the original files."""

from contextlib import suppress
from typing import NamedTuple

from msgspec.structs import replace

from labctl.kube.component.descriptor import APISERVER, SCHEDULER
from labctl.kube.config import Config
from labctl.surgery.editing.change import Plan
from labctl.surgery.journal.entries import Files, Ledger, Pending, Revision, Setting
from labctl.surgery.journal.store import JournalStore
from labctl.surgery.rollout import baseline, survey
from labctl.surgery.rollout.backoff import CONTROLLER_MANAGER
from labctl.surgery.rollout.proof import Goal
from labctl.targets.base import ROOT_ONLY, Access, Target
from labctl.targets.staticpods import NoManifest


class HostStep(NamedTuple):
    """One host's part of a change: the files to write, and what must be observed afterwards."""

    store: JournalStore
    change: Pending
    goal: Goal | None = None  # None if the change does not affect the running process
    # Whether to keep the files if verification fails, as they never worked or are already in place.
    may_fail: bool = False


def edit(
    target: Target, store: JournalStore, component: str, plan: Plan, settings: dict[str, Setting], copy_to: str | None
) -> HostStep | None:
    """Return the step that carries out a plan, or None if there is nothing to write.

    `settings` are recorded as the active exercise's. `copy_to` is a path for an extra copy of the original manifest.
    """
    if copy_to and store.host.stat(copy_to):
        copy_to = None
    if not (plan.edits or copy_to):
        return None
    manifest = plan.edits[-1].path if plan.edits else store.manifest(component)
    process = store.host.component(component)
    working = process.state == "running"
    ledger = store.journal.ledgers.get(component) or baseline.opened(manifest, working, target.clock.now())
    now = {edit.path: store.describe(edit.path, edit.before) for edit in plan.edits}
    now |= {path: store.look(path) for path in (manifest, *ledger.written) if path not in (*now, *ledger.copies)}
    after: Files = {manifest: now[manifest]}
    for edit in plan.edits:
        access = old.access if (old := now[edit.path]) else _access_of_new_file(store, now, manifest)
        after[edit.path] = store.version(edit.path, edit.after, access)
    if copy_to:
        original = ledger.baseline.files.get(manifest) or now[manifest]
        assert original
        now[copy_to], after[copy_to] = None, store.version(copy_to, store.data(original), original.access)
        ledger = replace(ledger, copies=tuple(dict.fromkeys([*ledger.copies, copy_to])))
    ledger = replace(baseline.after_edit(store, ledger, Revision(now, working), after), settings=settings, undo=())
    change = _pending(store, component, manifest, Revision(now, working), now | after, process.process, ledger)
    return HostStep(store, change, goal(target, store, change, change.after, plan.config) if plan.edits else None)


def restore(target: Target, store: JournalStore, component: str, *, accept: bool) -> HostStep:
    """Return the step that puts the original files back.

    Raises if someone else changed them, unless `accept` is set.
    """
    ledger = store.journal.ledgers[component]
    process = store.host.component(component)
    now = Revision(baseline.present(store, ledger), process.state == "running")
    with suppress(NoManifest):  # A missing manifest is reported as drift below.
        store.manifest(component)  # refuses a stray copy
    wanted = ledger.baseline
    if drift := baseline.drift(ledger, now.files):
        if not accept:
            raise baseline.refusal(target, store, ledger, drift)
        wanted = baseline.accepted(store, ledger, now)
    after = {path: wanted.files[path] for path in now.files}
    change = _pending(store, component, ledger.manifest, now, after, process.process, None)
    if not survey.read_static_pod(store, after[ledger.manifest]):
        return HostStep(store, change)
    aim = goal(target, store, change, after)
    return HostStep(store, change, aim, may_fail=not (wanted.working and aim.must_restart))


def leaves_config_unloaded(step: HostStep) -> bool:
    """Whether the step changes the config file but not the manifest, so that the kubelet restarts nothing."""
    before, after = step.change.before.files, step.change.after
    loaded = survey.config_path(survey.read_static_pod(step.store, after[step.change.manifest])) or ""
    return bool(step.goal and not step.goal.must_restart and before.get(loaded) != after.get(loaded))


def goal(target: Target, store: JournalStore, change: Pending, files: Files, config: Config | None = None) -> Goal:
    """Return what must be observed once the host has `files`, which are the change's files from before or after."""
    old, new = (survey.read_static_pod(store, side[change.manifest]) for side in (change.before.files, files))
    if change.component == SCHEDULER:
        config = config or survey.config_of(target, store, change.manifest, files)
    must_restart = (old and old.pod) != (new and new.pod)
    revision = new.revision if new else None
    clients = change.with_scheduler, change.with_controllers
    return Goal(change.component, revision, config, change.process, must_restart, *clients)


def _pending(
    store: JournalStore,
    component: str,
    manifest: str,
    before: Revision,
    after: Files,
    process: str,
    ledger: Ledger | None,
) -> Pending:
    scheduler, controllers = (
        component == APISERVER and store.host.component(client).state == "running"
        for client in (SCHEDULER, CONTROLLER_MANAGER)
    )
    return Pending(component, manifest, before, after, process, ledger, scheduler, with_controllers=controllers)


def _access_of_new_file(store: JournalStore, now: Files, manifest: str) -> Access:
    pod = survey.read_static_pod(store, now[manifest])
    return ROOT_ONLY if pod and pod.as_root else Access(0o644)
