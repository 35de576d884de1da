"""Changing a static pod's files one host at a time, so that all hosts end up changed or none does."""

from collections.abc import Sequence
from contextlib import suppress

from msgspec.structs import replace

from labctl.common.errors import LabError, TargetError
from labctl.common.progress import Progress
from labctl.surgery.journal.entries import Files, Pending
from labctl.surgery.journal.lock import Lock, LockError
from labctl.surgery.journal.store import JournalStore
from labctl.surgery.rollout import manual_recovery
from labctl.surgery.rollout.proof import Proof, RunningComponent, Unproved
from labctl.surgery.rollout.steps import HostStep, goal
from labctl.targets.base import Target


class Roller:
    """Applies a change to each host in turn, and rolls all of them back if one fails."""

    def __init__(self, target: Target, lock: Lock, progress: Progress) -> None:
        self._target, self._lock, self._progress = target, lock, progress

    def roll(self, steps: Sequence[HostStep]) -> dict[str, RunningComponent]:
        """Apply the steps in order, and return the verified process of each host whose component was restarted."""
        begun: list[HostStep] = []
        running = {}
        try:
            for step in steps:
                begun.append(step)
                if proved := self._advance(step):
                    running[step.store.host.name] = proved
        except LockError:
            raise
        except (Exception, KeyboardInterrupt) as error:
            cause = "Interrupted." if isinstance(error, KeyboardInterrupt) else str(error)
            if (undone := self._undo_all(begun, cause)) and isinstance(error, LabError):
                insist = _insisting(begun[-1]) if isinstance(error, Unproved) else ""
                raise TargetError(f"{cause}\nThe change was rolled back on {', '.join(undone)}.{insist}") from None
            raise
        try:
            self._commit([step.store for step in steps])
        except (TargetError, KeyboardInterrupt):
            self.settle([step.store for step in steps])
            raise
        return running

    def settle(self, stores: Sequence[JournalStore]) -> None:
        """Finish an interrupted change if every host had verified it, and otherwise undo it."""
        steps = [HostStep(store, store.journal.pending) for store in stores if store.journal.pending]
        if any(step.change.proved for step in steps):
            self._commit([step.store for step in sorted(steps, key=lambda step: step.change.proved)])
            self._progress.note(f"finished an outstanding change of {steps[0].change.component}")
        elif steps:
            self._progress.note(f"undoing an outstanding change of {steps[0].change.component}")
            self._undo_all(steps, f"A change of {steps[0].change.component} was left outstanding.")

    def _advance(self, step: HostStep) -> RunningComponent | None:
        store, change = step.store, step.change
        proof = Proof(self._target, store, step.goal, self._progress, self._lock.renew) if step.goal else None
        if proof:
            proof.note_holder()
        store.back_up([*change.before.files.values(), *change.after.values()])
        for path, version in change.before.files.items():
            if not store.holds(path, version):
                raise TargetError(f"Someone changed {store.host.name}:{path} just now, so labctl left it alone.")
        store.record(pending=change)
        try:
            return _switch(store, change.manifest, change.before.files, change.after, proof)
        except Unproved as error:
            if not step.may_fail:
                raise
            self._progress.note(f"warning: the original files are back in place, but {error}")
            _remove(store, change.before.files, change.after)
            return None

    def _commit(self, stores: Sequence[JournalStore]) -> None:
        """Mark the pending change as done in each host's journal.

        The last host is marked `proved` first and committed last. If labctl is interrupted, that mark tells the next
        process to finish the change and not to undo it.
        """
        if len(stores) > 1 and (last := stores[-1].journal.pending):
            stores[-1].record(pending=replace(last, proved=True))
        for store in stores:
            if change := store.journal.pending:
                ledgers = dict(store.journal.ledgers)
                if change.ledger:
                    ledgers[change.component] = change.ledger
                else:
                    store.archive(change.component, ledgers.pop(change.component))
                store.record(ledgers=ledgers, pending=None)

    def _undo_all(self, steps: Sequence[HostStep], cause: str) -> list[str]:
        """Roll back the steps in reverse, and return the hosts rolled back.

        A failure on one does not stop the others.
        """
        undone: list[str] = []
        failures: list[str] = []
        for index, (store, change, *_) in reversed(list(enumerate(steps))):
            try:
                store.follow_address()
                change = store.journal.pending or change
                if store.journal.pending and self._undo(store, change):
                    undone.append(store.host.name)
            except LockError:
                raise
            except KeyboardInterrupt:
                rest = [self._failure(step.store, step.change, "interrupted") for step in steps[: index + 1]]
                self._progress.note("\n".join([*failures, *rest]))
                raise
            except Exception as error:
                failures.append(self._failure(store, change, error))
        if failures:
            raise TargetError("\n".join([cause, *failures]))
        return undone

    def _undo(self, store: JournalStore, change: Pending) -> bool:
        store.check_lock()
        before = change.before.files
        now = {path: store.look(path) for path in before}
        if foreign := [path for path in now if now[path] != before[path] and not change.wrote(path, now[path])]:
            _abandon(store, change, now)
            self._progress.note(
                f"{store.host.name}: someone has changed {foreign[0]} since, so the files stay as they are"
            )
            return False
        if _may_have_loaded_half(store, change, now):
            # Only a change of the manifest restarts the process. Write the new one, so that the rollback changes it.
            with suppress(Unproved):
                _switch(store, change.manifest, now, change.after, self._proof(store, change, change.after))
            now = {path: store.look(path) for path in before}
        try:
            _switch(store, change.manifest, now, before, self._proof(store, change, before))
        except Unproved:
            # The files are back, so nothing is left to undo, and a pending change would block the user's fix.
            _remove(store, now, before)
            store.record(pending=None)
            raise
        store.record(pending=None)
        verdict = "runs as before" if change.before.working else "was not running before, either"
        self._progress.note(f"{store.host.name}: rolled back, and {change.component} {verdict}")
        return True

    def _proof(self, store: JournalStore, change: Pending, files: Files) -> Proof | None:
        """Return the verification for a rollback, or None if the component was not working before the change either."""
        if not change.before.working:
            return None
        return Proof(self._target, store, goal(self._target, store, change, files), self._progress, self._lock.renew)

    def _failure(self, store: JournalStore, change: Pending, error: object) -> str:
        place = manual_recovery.place(store.host)
        advice = f"`labctl teardown --on {self._target.name}` tries again. Or put the files back by hand, {place}:"
        if isinstance(error, Unproved):
            advice = (
                f"The files are back. Look at the kubelet, and at /var/log/pods/kube-system_{change.component}-*/.\n"
                f"To put the files back once more by hand, {place}:"
            )
        commands = manual_recovery.commands(store, change.before.files, change.manifest)
        return f"The rollback failed on {store.host.name}: {error}\n{advice}\n{commands}"


def _may_have_loaded_half(store: JournalStore, change: Pending, now: Files) -> bool:
    """Whether the process restarted, as after a reboot, between the writes of the config and the manifest."""
    before = change.before.files
    edited = [path for path in before if before[path] and now[path] != before[path]]
    return (
        bool(edited)
        and change.manifest not in edited
        and store.host.component(change.component).process != change.process
    )


def _insisting(step: HostStep) -> str:
    """For a restore that failed, return the commands that put the original files in place regardless."""
    if step.change.ledger:
        return ""
    commands = manual_recovery.commands(step.store, step.change.after, step.change.manifest)
    place = manual_recovery.place(step.store.host)
    return f"\nTo have the original files all the same, run this {place}, and restore again:\n{commands}"


def _switch(
    store: JournalStore, manifest: str, now: Files, wanted: Files, proof: Proof | None
) -> RunningComponent | None:
    """Write the wanted files, verify the component if there is a `proof`, and then remove the unwanted files."""
    for path in manual_recovery.in_order(wanted, manifest):
        if wanted[path] and wanted[path] != now[path]:
            store.put(path, wanted[path])
    running = proof.complete() if proof else None
    _remove(store, now, wanted)
    return running


def _remove(store: JournalStore, now: Files, wanted: Files) -> None:
    """Remove the unwanted files.

    Call this only after the old pod has gone, or the kubelet may recreate a mounted path.
    """
    for path in wanted:
        if now[path] and not wanted[path]:
            store.put(path, None)


def _abandon(store: JournalStore, change: Pending, now: Files) -> None:
    """Give up a rollback and record the change as done, so that a restore shows the other person's edit as drift."""
    ledger = change.ledger or store.journal.ledgers[change.component]
    written = {path: old if now[path] == old else new for path, old, new in change.differences()}
    ledgers = store.journal.ledgers | {change.component: replace(ledger, written=ledger.written | written)}
    store.record(ledgers=ledgers, pending=None)
