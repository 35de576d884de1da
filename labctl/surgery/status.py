"""Reading what labctl has changed on a cluster, without changing or locking anything."""

from contextlib import suppress

from msgspec import Struct

from labctl.common.errors import LabError, TargetError
from labctl.kube.component.descriptor import APISERVER, COMPONENTS, SCHEDULER
from labctl.kube.config import Config, from_configz
from labctl.surgery import nodes, objects, undo
from labctl.surgery.journal import lock
from labctl.surgery.journal.entries import BACKUPS, Files, Ledger, stored
from labctl.surgery.journal.store import JournalStore, home
from labctl.surgery.rollout import baseline, lease, manual_recovery, steps, survey
from labctl.targets.base import Component, Target
from labctl.targets.staticpods import static_pods


class Backup(Struct, frozen=True):
    """The backup of one file as it was before labctl first changed it."""

    host: str
    component: str
    taken: str
    archived: bool
    path: str
    backup: str | None  # None for a file that did not exist
    mode: str | None
    owner: str | None


class Outstanding(Struct, frozen=True):
    """A change of a component's files that was begun on a host and has not been finished or undone."""

    host: str
    component: str
    proved: bool
    by_hand: str  # the commands that undo it


class Holder(Struct, frozen=True):
    """The process that holds the cluster's lock."""

    who: str
    dead: bool  # whether the process has stopped, so that the next command takes the lock over


class FileDiff(Struct, frozen=True):
    """A change to one file on one host, as a unified diff."""

    host: str
    path: str
    diff: str
    reverted: bool = False  # whether someone put the original file back, so that a restore loses nothing


class ClusterStatus(Struct, frozen=True, rename={"active_exercise": "standing"}):
    """Everything that `labctl status` shows."""

    target: str
    active_exercise: str | None
    outstanding: list[Outstanding]
    lock: Holder | None
    baseline: list[Backup]
    drift: list[FileDiff]
    schedulers: dict[str, Component]
    changed_nodes: list[str]
    leader: str | None  # the holder of the scheduler's Lease
    differences: list[str]  # between the configs that the hosts' schedulers run
    unrecorded: list[str]


class Restoration(Struct, frozen=True):
    """What a restore would change."""

    files: list[FileDiff]  # The diff is empty for a file that will be removed.
    active_exercise: str | None
    nodes: list[str]
    namespaces: list[str]


def read(target: Target) -> ClusterStatus:
    stores = [JournalStore(host) for host in target.hosts]
    journal = home(stores).journal
    configs = _running_configs(target)
    return ClusterStatus(
        target=target.name,
        active_exercise=journal.active_exercise,
        outstanding=_outstanding(stores),
        lock=_holder(target),
        baseline=[backup for store in stores for backup in _baseline(store)],
        drift=[
            change for store in stores for ledger in store.journal.ledgers.values() for change in _drift(store, ledger)
        ],
        schedulers={host.name: host.component(SCHEDULER) for host in target.hosts},
        changed_nodes=list(journal.nodes),
        leader=_leader(target, configs),
        differences=survey.config_differences(configs),
        unrecorded=_unrecorded(stores),
    )


def active_exercise(target: Target) -> str | None:
    """Return the ID of the exercise that has been started and not yet torn down, if any."""
    return home([JournalStore(host) for host in target.hosts]).journal.active_exercise


def has_changed_apiserver(target: Target) -> bool:
    """Whether labctl has a change of kube-apiserver to undo, which restarts it."""
    journals = [JournalStore(host).journal for host in target.hosts]
    return any(APISERVER in each.ledgers or (each.pending and each.pending.component == APISERVER) for each in journals)


def outstanding(target: Target) -> list[Outstanding]:
    return _outstanding([JournalStore(host) for host in target.hosts])


def has_strays(target: Target) -> bool:
    """Whether the API shows objects or node changes of labctl's, whether or not a journal lists them."""
    return bool(objects.strays(target.api) or nodes.annotated(target.api))


def restoration(target: Target, *, accept: bool) -> Restoration | None:
    """Return what a restore would change, or None if labctl has changed nothing. Raises if it would be refused."""
    stores = [JournalStore(host) for host in target.hosts]
    todo = [steps.restore(target, store, name, accept=accept) for store in stores for name in store.journal.ledgers]
    files = [file for step in todo for file in _to_restore(target, step)]
    journal = home(stores).journal
    if not (todo or journal.has_cluster_entries or has_strays(target)):
        return None
    return Restoration(files, journal.active_exercise, list(journal.nodes), list(journal.namespaces))


def _to_restore(target: Target, step: steps.HostStep) -> list[FileDiff]:
    """Return the diffs of one host's restore. A file that `--accept` keeps loses the active exercise's settings."""
    store, component, host = step.store, step.change.component, step.store.host.name
    diffs = {
        path: manual_recovery.difference(store, path, old, new) if new else ""
        for path, old, new in step.change.differences()
    }
    with suppress(LabError):  # The restore itself warns about this error, and continues.
        kept = undo.kept_with(store, store.journal.ledgers[component], step.change.after, undo.held(store, component))
        if kept and (plan := undo.plan_for(target, store, component, {})):
            diffs = {path: diff for path, diff in diffs.items() if path not in kept}
            diffs |= {edit.path: edit.diff() for edit in plan.edits if edit.path in kept}
    return [FileDiff(host, path, diff) for path, diff in diffs.items()]


def backups(target: Target) -> list[Backup]:
    """Return each host's current backups, followed by those of earlier restores, newest first."""
    found = []
    for store in map(JournalStore, target.hosts):
        found += _baseline(store)
        for archive in reversed(store.archives()):
            found += _backups(store, archive.component, archive.taken, archive.files, archived=True)
    return found


def unrecorded(target: Target) -> list[str]:
    return _unrecorded([JournalStore(host) for host in target.hosts])


def _unrecorded(stores: list[JournalStore]) -> list[str]:
    """Return a message for each manifest that has labctl's annotation, but no journal entry to restore it from."""
    return [
        f"{store.host.name}: {name} has labctl's annotation, but there is no journal to restore it from. Unless it was"
        f" kept with --accept or put there by hand, its original is in {stored(store.host, BACKUPS)}"
        for store in stores
        for name, pod in static_pods(store.host).items()
        if pod.revision and name in COMPONENTS and not (name in store.journal.ledgers or store.journal.pending)
    ]


def _running_configs(target: Target) -> dict[str, Config]:
    configs = {}
    for host in target.hosts:
        with suppress(TargetError):
            if answer := host.configz():
                configs[host.name] = from_configz(answer, target.release)
    return configs


def _leader(target: Target, configs: dict[str, Config]) -> str | None:
    with suppress(TargetError):  # A status is needed most when the API is down.
        for config in configs.values():
            if config.document["leaderElection"]["leaderElect"]:
                return lease.leader(target.api, config) or None
    return None


def _outstanding(stores: list[JournalStore]) -> list[Outstanding]:
    return [
        Outstanding(
            store.host.name,
            change.component,
            change.proved,
            manual_recovery.commands(store, change.before.files, change.manifest),
        )
        for store in stores
        if (change := store.journal.pending)
    ]


def _baseline(store: JournalStore) -> list[Backup]:
    return [
        backup
        for component, ledger in store.journal.ledgers.items()
        for backup in _backups(store, component, ledger.taken, ledger.baseline.files, archived=False)
    ]


def _backups(store: JournalStore, component: str, taken: str, files: Files, *, archived: bool) -> list[Backup]:
    return [
        Backup(
            store.host.name,
            component,
            taken,
            archived,
            path,
            backup=store.source(version)[0] if version else None,
            mode=f"{version.access.mode:04o}" if version else None,
            owner=f"{version.access.uid}:{version.access.gid}" if version else None,
        )
        for path, version in files.items()
    ]


def _holder(target: Target) -> Holder | None:
    claims = (claim for host in target.hosts for claim in lock.claims(host))
    holders = [Holder(claim.holder, dead=not claim.seconds_left(target.clock.now())) for claim in claims]
    return min(holders, key=lambda holder: holder.dead, default=None)


def _drift(store: JournalStore, ledger: Ledger) -> list[FileDiff]:
    now = baseline.present(store, ledger)
    if change := store.journal.pending:  # Files written by the pending change are not drift.
        now |= {path: ledger.written[path] for path in now if change.wrote(path, now[path])}
    return [
        FileDiff(
            store.host.name,
            found.path,
            manual_recovery.difference(store, found.path, found.ours, found.theirs),
            reverted,
        )
        for reverted, changes in ((False, baseline.drift(ledger, now)), (True, baseline.reverted(ledger, now)))
        for found in changes
    ]
