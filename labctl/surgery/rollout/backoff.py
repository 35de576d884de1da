"""Ending a kubelet's back-off from a pod that never crashed.

A manifest that comes back has the pod UID that it had. If the kubelet still keeps that pod's stopped container, it
takes the exit for a crash, and waits twice as long each time, up to five minutes. It drops the container once the pod
is replaced, so for a moment the same pod stands there under another annotation. Restarting the kubelet would do too,
but it would admit all of the node's pods anew.
"""

from contextlib import suppress

from msgspec.structs import replace

from labctl.common.errors import Overdue
from labctl.common.progress import Progress
from labctl.kube.component.staticpod import read_static_pod
from labctl.kube.encoding import documents
from labctl.surgery.editing import podedit
from labctl.surgery.journal.store import JournalStore
from labctl.targets.base import Clock, wait

# Seconds for each try. The kubelet drops the container in about one, unless it misses that moment; then it takes
# another try, or its collection once a minute. The interim pod starts after ten, and serves during a long wait.
TRIES = (3, 3, 3, 6, 90)


def end(store: JournalStore, log: str, timeout: float, clock: Clock, progress: Progress) -> None:
    """For the change under way. `log` is the stopped container's, and goes with it."""
    change = store.journal.pending
    assert change
    wanted = store.look(change.manifest)
    if not wanted or wanted not in (change.before.files[change.manifest], change.after[change.manifest]):
        return  # someone else's, as of just now
    pod = read_static_pod(store.data(wanted), change.manifest)
    text = documents.dump(podedit.with_revision(pod.pod, f"interim-{pod.digest}"))
    interim = store.version(change.manifest, text.encode(), wanted.access)
    store.record(pending=replace(change, interim=interim))
    store.put(change.manifest, interim)

    def dropped() -> bool:
        store.check_lock()
        return not store.host.stat(log)

    with suppress(Overdue):
        wait(clock, progress, "the kubelet to drop the stopped container", dropped, timeout)
    if store.holds(change.manifest, interim):
        store.put(change.manifest, wanted)
