"""Comparing a component's files with their originals (the baseline), and with what labctl last wrote."""

import time
from collections.abc import Sequence

from msgspec.structs import replace

from labctl.common.errors import InputError
from labctl.surgery.journal.entries import Drift, Files, Ledger, Revision
from labctl.surgery.journal.store import JournalStore
from labctl.surgery.rollout import manual_recovery, survey
from labctl.targets.base import Target


def opened(manifest: str, working: bool, now: float) -> Ledger:
    """Return an empty record for a component that labctl is about to change for the first time."""
    return Ledger(manifest, time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(now)), Revision({}, working))


def present(store: JournalStore, ledger: Ledger) -> Files:
    """Return the current versions of the files that labctl has written.

    An extra copy of the manifest that someone has edited is left out, since it is no longer labctl's to remove.
    """
    copies = {path: ledger.written[path] for path in ledger.copies}
    own = {path: version for path, version in copies.items() if store.holds(path, version)}
    return {path: store.look(path) for path in ledger.written if path not in copies} | own


def drift(ledger: Ledger, now: Files) -> list[Drift]:
    """Return the changes by other people that restoring the baseline would destroy."""
    changes = [*ledger.built_on, *(Drift(path, ledger.written[path], now[path]) for path in _changed(ledger, now))]
    return [change for change in changes if now[change.path] != ledger.baseline.files[change.path]]


def reverted(ledger: Ledger, now: Files) -> list[Drift]:
    """Return the files that someone has put back to their originals, as `kubeadm upgrade` does."""
    paths = [path for path in _changed(ledger, now) if now[path] == ledger.baseline.files[path]]
    return [Drift(path, ledger.written[path], now[path]) for path in paths]


def accepted(store: JournalStore, ledger: Ledger, now: Revision) -> Revision:
    """Return the baseline that keeps other people's changes. A kept manifest also keeps the files that it uses."""
    base = ledger.newer or ledger.baseline
    changed = _changed(ledger, now.files)
    if ledger.manifest not in changed:
        return replace(base, files=base.files | {path: now.files[path] for path in changed})
    pod = survey.read_static_pod(store, now.files[ledger.manifest])
    # If the manifest is missing or unreadable, keep every file, since any of them may be needed.
    used = (
        [survey.config_path(pod), *(mount.volume_path for mount in pod.mounts)]
        if pod
        else now.files.keys() - ledger.copies
    )
    return Revision(
        base.files | {path: now.files[path] for path in now.files if path in (*changed, *used)}, now.working
    )


def after_edit(store: JournalStore, ledger: Ledger, before: Revision, after: Files) -> Ledger:
    """Return the component's record as it will be once the files `after` are written.

    `before` has the current versions of those files, and of the files that labctl wrote earlier.
    """
    if _changed(ledger, before.files):
        built_on = tuple(drift(ledger, before.files))
        ledger = replace(ledger, built_on=built_on, newer=accepted(store, ledger, before) if built_on else None)

    def extended(state: Revision) -> Revision:
        return replace(
            state, files=state.files | {path: before.files[path] for path in after if path not in ledger.written}
        )

    return replace(
        ledger,
        baseline=extended(ledger.baseline),
        newer=ledger.newer and extended(ledger.newer),
        written=ledger.written | before.files | after,
    )


def refusal(target: Target, store: JournalStore, ledger: Ledger, changes: Sequence[Drift]) -> InputError:
    """Return the error that stops a restore because others changed the files, with diffs and what to do."""
    paths = " and ".join(dict.fromkeys(change.path for change in changes))
    return InputError(
        "\n".join(
            [
                f"Someone else changed {paths} on {store.host.name} after the backup of {ledger.taken}. "
                "Nothing was restored, since that would undo their change:",
                *(manual_recovery.difference(store, change.path, change.ours, change.theirs) for change in changes),
                "To keep their change, and take it as the baseline:",
                f"    labctl scheduler restore --on {target.name} --accept",
                f"To discard it, run this {manual_recovery.place(store.host)}, and then restore again:",
                manual_recovery.commands(
                    store, {change.path: ledger.baseline.files[change.path] for change in changes}, ledger.manifest
                ),
            ]
        )
    )


def _changed(ledger: Ledger, now: Files) -> list[str]:
    return [path for path in ledger.written if path in now and now[path] != ledger.written[path]]
