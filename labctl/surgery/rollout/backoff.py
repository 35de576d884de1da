"""Ending the kubelet's crash back-off for a static pod that has nothing wrong with it.

The kubelet counts container exits by pod UID, which for a static pod is a hash of the manifest. After each exit it
waits twice as long, up to five minutes. That also happens when labctl kills a component, when a component exits
because labctl restarted the API server, and when an earlier manifest is put back.

The back-off applies only while the kubelet keeps the stopped container, which it deletes once the pod is replaced. So
labctl briefly writes an interim manifest that differs in one annotation. Restarting the kubelet would work too, but
the kubelet would then admit all of the node's pods again.
"""

from contextlib import suppress

from msgspec.structs import replace

from labctl.common.errors import InputError, Overdue
from labctl.common.progress import Progress
from labctl.kube.component.staticpod import read_static_pod
from labctl.kube.encoding import documents
from labctl.surgery.editing import podedit
from labctl.surgery.journal.entries import Files, Ledger, Pending, Revision
from labctl.surgery.journal.store import JournalStore
from labctl.targets.base import Clock, wait

# How many seconds the interim manifest stays in place on each attempt. The kubelet usually deletes the container in
# about one second. If it misses that moment, it takes another attempt, or its garbage collection once a minute. The
# interim pod starts after ten seconds, so the component runs during the long last attempt.
ATTEMPTS = (3, 3, 3, 6, 90)
BACK_OFF_AFTER = 5  # a container that stays stopped for more seconds than this is taken to be in back-off
CONTROLLER_MANAGER = "kube-controller-manager"


def await_restart(store: JournalStore, component: str, clock: Clock, progress: Progress, killed: str = "") -> None:
    """Wait for the kubelet to restart a component that has exited, and end any back-off that delays it.

    `killed` is the ID of a process that was just killed. This returns at once if another process is running, or if
    the host has no such component. It raises nothing if the component stays down: the caller checks that.
    """

    def restarted() -> bool:
        now = store.host.component(component)
        return now.state == "absent" or (now.state == "running" and now.process != killed)

    for timeout in ATTEMPTS:
        with suppress(Overdue):
            wait(clock, progress, f"the kubelet to restart {component}", restarted, BACK_OFF_AFTER)
            return
        with suppress(InputError):  # labctl cannot edit this manifest, so the back-off has to run out
            _end_for(store, component, timeout, clock, progress)


def _end_for(store: JournalStore, component: str, timeout: float, clock: Clock, progress: Progress) -> None:
    """End the back-off of a component whose manifest is not otherwise being changed."""
    manifest, outer = store.manifest(component), store.journal.pending
    files: Files = {manifest: store.look(manifest)}
    store.back_up(files.values())
    # With the manifest in the pending change, a rollback by any process puts it back.
    if outer:
        before = replace(outer.before, files=files | outer.before.files)
        store.record(pending=replace(outer, before=before, after=files | outer.after))
    else:
        before = Revision(files, working=False)
        ledger = store.journal.ledgers.get(component) or Ledger(manifest, "unknown", before, files)
        store.record(pending=Pending(component, manifest, before, files, "", ledger))
    # A host reports a container as in back-off, and not as crashed, once the manifest is newer than the container.
    store.put(manifest, files[manifest])
    if log := store.host.component(component).held_by:
        end(store, manifest, log, timeout, clock, progress)
    store.record(pending=outer)


def end(store: JournalStore, manifest: str, log: str, timeout: float, clock: Clock, progress: Progress) -> None:
    """Swap in an interim manifest until the kubelet deletes the stopped container, whose log file is `log`.

    The manifest must be one of the files of the journal's pending change.
    """
    change = store.journal.pending
    assert change
    wanted = store.look(manifest)
    if not wanted or wanted not in (change.before.files[manifest], change.after[manifest]):
        return  # Someone else has just changed the manifest.
    pod = read_static_pod(store.data(wanted), manifest)
    text = documents.dump(podedit.with_revision(pod.pod, f"interim-{pod.digest}"))
    interim = store.version(manifest, text.encode(), wanted.access)
    store.record(pending=replace(change, interim=interim))
    store.put(manifest, interim)

    def deleted() -> bool:
        store.check_lock()
        return not store.host.stat(log)

    with suppress(Overdue):
        wait(clock, progress, "the kubelet to delete the stopped container", deleted, timeout)
    if store.holds(manifest, interim):
        store.put(manifest, wanted)
