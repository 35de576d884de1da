"""A component's files on one host, lent to a learner. They are backed up first, and the edits count as labctl's."""

from contextlib import suppress

from msgspec.structs import replace

from labctl.common.errors import TargetError
from labctl.common.progress import Progress
from labctl.surgery.editing.change import Plan
from labctl.surgery.journal.entries import Files, Pending, Revision, Setting
from labctl.surgery.journal.store import JournalStore
from labctl.surgery.rollout import baseline, steps, survey
from labctl.surgery.rollout.roller import Roller
from labctl.targets import staticpods
from labctl.targets.base import ROOT_ONLY, Target, wait

NOTICE = 5  # seconds in which a kubelet acts on a change in its folder, if it is going to
RETURN = 120


class Handover:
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
        """`plan` is what the learner is to do, and `spare` is where they are to keep a copy of the manifest."""
        self._target, self._roller, self._progress = target, roller, progress
        self.store, self.component, self.plan = store, component, plan
        self.manifest = store.manifest(component)
        self.spare = spare if spare and not store.host.stat(spare) else None
        self._working = working = store.host.component(component).state == "running"
        ledger = store.journal.ledgers.get(component) or baseline.opened(self.manifest, working, target.clock.now())
        self._lent = {path: store.look(path) for path in (self.manifest, plan.config_path) if path}
        now = {path: store.look(path) for path in ledger.written if path not in ledger.copies} | self._lent
        copies: Files = {self.spare: None} if self.spare else {}
        store.back_up(now.values())
        ledger = baseline.after_edit(store, ledger, Revision(now | copies, working), self._lent | copies)
        ledger = replace(ledger, copies=tuple(dict.fromkeys([*ledger.copies, *copies])), settings=settings, undo=())
        store.record(ledgers=store.journal.ledgers | {component: ledger})
        self.unedited = [store.data(each) for files in (ledger.baseline.files, now) if (each := files[self.manifest])]
        self.original = self.unedited[0]

    def strays(self) -> list[str]:
        """Copies of the manifest that the kubelet reads too. There were none at first."""
        found = staticpods.scan(self.store.host).get(f"kube-system/{self.component}", [])
        return [path for path in found if path != self.manifest]

    def adopt(self) -> Files:
        """From now on a restore undoes the edits so far, where it would refuse to undo a stranger's."""
        store, ledger = self.store, self.store.journal.ledgers[self.component]
        paths = [*self._lent, *filter(None, [self.spare])]
        now = {path: store.look(path) for path in paths if self._is_plain(path)}
        store.back_up(now.values())
        store.record(ledgers=store.journal.ledgers | {self.component: replace(ledger, written=ledger.written | now)})
        return now

    def write(self, path: str, data: bytes) -> None:
        """Do a part for the learner, which restarts nothing."""
        self._remove_strays()
        if not self._is_plain(path):
            self.store.host.remove(path)
        found = self.store.host.stat(path)
        self.store.host.replace(path, data, found.access if found else ROOT_ONLY)
        self.adopt()

    def put_back(self) -> None:
        """The manifest and the config file are as they were lent, and the component runs as it did."""
        store, process = self.store, self.store.host.component(self.component).process
        now = {path: version for path, version in self.adopt().items() if path in self._lent}
        wanted = {path: self._lent[path] for path in now}
        theirs, ours = (survey.read_static_pod(store, files.get(self.manifest)) for files in (now, self._lent))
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

    def _put_back_others(self) -> None:
        """Such as the folder that a mount with no type leaves in a file's place."""
        for path, version in self._lent.items():
            if not self._is_plain(path):
                self.store.host.remove(path)
            if not self.store.holds(path, version):
                self.store.put(path, version)

    def _await_restart(self, old: str) -> None:
        """When a stray copy goes, a kubelet may stop the pod, and start it only at its next look at the folder."""

        def runs(*, anew: bool) -> bool:
            host = self.store.host
            now = host.component(self.component)
            if now.state != "running" or (anew and now.process == old):
                return False
            return self.plan.config is None or host.configz() is not None  # a scheduler runs before it answers

        clock, what = self._target.clock, f"{self.component} to run again"
        with suppress(TargetError):
            wait(clock, self._progress, what, lambda: runs(anew=True) or not runs(anew=False), NOTICE)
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
