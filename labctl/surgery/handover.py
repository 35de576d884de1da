"""Letting a learner edit a component's files on one host by hand, in a way that labctl can undo."""

from contextlib import suppress

from msgspec.structs import replace

from labctl.common.errors import TargetError
from labctl.common.progress import Progress
from labctl.kube.component.descriptor import APISERVER, SCHEDULER
from labctl.surgery.editing.change import Plan
from labctl.surgery.journal.entries import Files, Pending, Revision, Setting
from labctl.surgery.journal.store import JournalStore
from labctl.surgery.rollout import backoff, baseline, steps, survey
from labctl.surgery.rollout.roller import Roller
from labctl.targets import staticpods
from labctl.targets.base import ROOT_ONLY, Target, wait

NOTICE = 5  # seconds within which the kubelet reacts to a changed manifest, if it reacts at all
RETURN = 120  # seconds to wait for the component to run again


class Handover:
    """One host's manifest and config file while a learner edits them.

    Creating a Handover backs the files up. The learner's edits are then journalled as if labctl had made them.
    """

    def __init__(
        self,
        target: Target,
        roller: Roller,
        progress: Progress,
        store: JournalStore,
        component: str,
        plan: Plan,
        settings: dict[str, Setting],
        spare: str | None,
    ) -> None:
        """Back up the files. `plan` is the learner's task, and `spare` is the path for their copy of the manifest."""
        self._target, self._roller, self._progress = target, roller, progress
        self.store, self.component, self.plan = store, component, plan
        self.manifest = store.manifest(component)
        self.spare = spare if spare and not store.host.stat(spare) else None
        self._working = working = store.host.component(component).state == "running"
        clients = (SCHEDULER, backoff.CONTROLLER_MANAGER) if component == APISERVER else ()
        self._api_clients = [each for each in clients if store.host.component(each).state == "running"]
        ledger = store.journal.ledgers.get(component) or baseline.opened(self.manifest, working, target.clock.now())
        self._before = {path: store.look(path) for path in (self.manifest, plan.config_path) if path}
        now = {path: store.look(path) for path in ledger.written if path not in ledger.copies} | self._before
        copies: Files = {self.spare: None} if self.spare else {}
        store.back_up(now.values())
        ledger = baseline.after_edit(store, ledger, Revision(now | copies, working), self._before | copies)
        ledger = replace(ledger, copies=tuple(dict.fromkeys([*ledger.copies, *copies])), settings=settings, undo=())
        store.record(ledgers=store.journal.ledgers | {component: ledger})
        self.unedited = [store.data(each) for files in (ledger.baseline.files, now) if (each := files[self.manifest])]
        self.original = self.unedited[0]

    def strays(self) -> list[str]:
        """Return the paths of any copies of the manifest in the kubelet's manifests folder."""
        found = staticpods.scan(self.store.host).get(f"kube-system/{self.component}", [])
        return [path for path in found if path != self.manifest]

    def adopt(self) -> Files:
        """Record the learner's edits in the journal, so that a restore undoes them, and return the files."""
        self.store.follow_address()
        self._before = {path: self.store.readdressed(path, version) for path, version in self._before.items()}
        store, ledger = self.store, self.store.journal.ledgers[self.component]
        paths = [*self._before, *filter(None, [self.spare])]
        now = {path: store.look(path) for path in paths if self._is_plain(path)}
        store.back_up(now.values())
        store.record(ledgers=store.journal.ledgers | {self.component: replace(ledger, written=ledger.written | now)})
        return now

    def write(self, path: str, data: bytes) -> None:
        """Write a file on the learner's behalf, without waiting for the component to restart."""
        self._remove_strays()
        if not self._is_plain(path):
            self.store.host.remove(path)
        found = self.store.host.stat(path)
        self.store.host.replace(path, data, found.access if found else ROOT_ONLY)
        self.adopt()

    def put_back(self) -> None:
        """Undo the learner's edits of the manifest and the config file, and wait for the component to run again."""
        store, process = self.store, self.store.host.component(self.component).process
        now = {path: version for path, version in self.adopt().items() if path in self._before}
        wanted = {path: self._before[path] for path in now}
        theirs, ours = (survey.read_static_pod(store, files.get(self.manifest)) for files in (now, self._before))
        if self.manifest in now and now != wanted:
            ledger = store.journal.ledgers[self.component]
            ledger = replace(ledger, written=ledger.written | wanted)
            change = Pending(self.component, self.manifest, Revision(now, working=False), wanted, process, ledger)
            self._roller.roll([steps.HostStep(store, change)])
        strays = self.strays()
        self._remove_strays()
        self._put_back_others()
        if self._working and (strays or (theirs and theirs.digest) != (ours and ours.digest)):
            self._await_restart(process)
            self._put_back_others()  # while the learner's pod lasted, the kubelet may have made its mount again
        self.adopt()
        self.end_back_offs()

    def end_back_offs(self) -> None:
        """After an edit of kube-apiserver, start the components that exited because they lost the API."""
        if self._api_clients and self.store.host.component(APISERVER).state == "running":
            for each in self._api_clients:
                backoff.await_restart(self.store, each, self._target.clock, self._progress)

    def _put_back_others(self) -> None:
        """Restore any file that still differs, such as one that the kubelet replaced with a folder for a mount."""
        for path, version in self._before.items():
            if not self._is_plain(path):
                self.store.host.remove(path)
            if not self.store.holds(path, version):
                self.store.put(path, version)

    def _await_restart(self, old: str) -> None:
        """Wait for the component to run again after its files were put back.

        When a stray copy of the manifest is removed, the kubelet may stop the pod and start it only at its next scan of
        the folder.
        """

        def runs(*, anew: bool) -> bool:
            host = self.store.host
            now = host.component(self.component)
            if now.state != "running" or (anew and now.process == old):
                return False
            return self.plan.config is None or host.configz() is not None  # a scheduler runs before it answers

        clock, what = self._target.clock, f"{self.component} to run again"
        with suppress(TargetError):
            wait(clock, self._progress, what, lambda: runs(anew=True) or not runs(anew=False), NOTICE)
        if self.store.host.component(self.component).held_by:
            backoff.await_restart(self.store, self.component, clock, self._progress)
        try:
            wait(clock, self._progress, what, lambda: runs(anew=False), RETURN)
        except TargetError as error:
            self._progress.note(f"warning: the files are back, but labctl {error}")

    def _remove_strays(self) -> None:
        for path in self.strays():
            self.store.host.remove(path)

    def _is_plain(self, path: str) -> bool:
        found = self.store.host.stat(path)
        return found is None or found.kind == "file"
