"""The session through which labctl changes a cluster.

A session holds the cluster's lock, and records each change in a journal on a control-plane host before making it. The
"active" exercise is the one that has been started and not yet torn down.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from labctl.common.errors import InputError, LabError, Quit, TargetError
from labctl.common.progress import SILENT, Progress
from labctl.kube.component.descriptor import APISERVER, SCHEDULER
from labctl.kube.config import Config
from labctl.kube.objects.kinds import Object
from labctl.surgery import final_report, leftovers, nodes, topology_labels, undo
from labctl.surgery.editing.change import Plan, SettingsChange
from labctl.surgery.handover import Handover
from labctl.surgery.journal.entries import Journal
from labctl.surgery.journal.lock import Lock
from labctl.surgery.journal.store import JournalStore, home
from labctl.surgery.objects import Objects
from labctl.surgery.rollout import backoff, baseline, proof, steps, survey
from labctl.surgery.rollout.roller import Roller
from labctl.targets.base import Host, Target

Preview = Callable[[Mapping[str, Plan]], None]


class AppliedChange(Struct, frozen=True):
    """The result of changing a component's files on every host."""

    plans: dict[str, Plan]  # by host
    restarted: bool
    processes: dict[str, str]  # by host
    config: Config | None  # the scheduler's, as /configz showed it


class Restored(Struct, frozen=True):
    """A file that a restore put back or removed."""

    host: str
    path: str
    outcome: str


@contextmanager
def begin(target: Target, progress: Progress = SILENT, *, preview: Preview = lambda plans: None) -> Iterator["Session"]:
    """Take the cluster's lock, and finish or undo whatever an earlier process left outstanding.

    `preview` gets the plans of each change, by host, just before they are rolled out.

    If the block fails or is interrupted, the user is told which changes remain, and if the scheduler is down.
    """
    lock = Lock(target.clock, progress)
    session, found = Session(target, lock, progress, preview), {}
    try:
        session._settled()
        found = session._journals()
        yield session
    except BaseException as error:
        # An InputError before any change is a plain refusal, which a list of earlier changes would only bury.
        refused = isinstance(error, InputError) and session._journals() == found
        session._report(error, with_changes=not (refused or (isinstance(error, Quit) and target.disposable)))
        raise
    else:
        progress.knows_cluster_state = False
    finally:
        lock.release()


class Session:
    """The changes that one labctl process makes to a cluster while it holds the lock. Use `begin` to get one."""

    def __init__(self, target: Target, lock: Lock, progress: Progress, preview: Preview) -> None:
        self._target, self._lock, self._progress, self._preview = target, lock, progress, preview
        self._roller = Roller(target, lock, progress)
        self._objects = Objects(target, progress, self._home)
        self._held: list[JournalStore] = []
        self._started = False

    @property
    def active_exercise(self) -> str | None:
        """The ID of the exercise that has been started and not yet torn down, if any."""
        return self._home().journal.active_exercise

    def renew(self) -> None:
        """Renew the cluster's lock. Call this while idle, such as at a prompt, so that the lock does not expire."""
        self._lock.renew()

    def start(self, exercise_id: str) -> None:
        """Mark the exercise as active, so that its teardown undoes the changes that follow."""
        self._home().record(active_exercise=exercise_id)
        self._started = True

    def finish(self) -> None:
        """Mark the active exercise as torn down."""
        self._started = False
        self._forget_settings()
        self._home().record(active_exercise=None)

    def scheduler(
        self, change: SettingsChange, *, also_backup_to: str | None = None, as_shown: Mapping[str, Plan] | None = None
    ) -> AppliedChange:
        """Change the scheduler's settings on every host, restart it if needed, and verify that it runs with them.

        `also_backup_to` is a path for an extra copy of the original manifest. The copy is made only if no file is
        there, and a restore removes it. `as_shown` has the plans that the user agreed to: if the edits would now
        differ, nothing is changed.
        """
        salt = self._salt() if self._started else ""
        plans = {store: survey.scheduler_plan(self._target, store, change, salt=salt) for store in self._every_host()}
        for store, plan in plans.items():
            if as_shown and plan.edits and plan.edits != as_shown[store.host.name].edits:
                raise TargetError(
                    f"{store.host.name} changed after the plan was shown, so nothing was done. Try again."
                )
        for warning in survey.differences({store.host.name: plan for store, plan in plans.items()}):
            self._progress.note(f"warning: {warning}")
        held = {
            store: undo.taken(store, plan) if self._started else undo.released(store, plan, change)
            for store, plan in plans.items()
        }
        rollout = self._apply(SCHEDULER, plans, held, also_backup_to)
        for store, settings in held.items():  # including hosts where no file had to change
            self._hold(store, settings)
        return rollout

    def apiserver(self, flags: Mapping[str, str | None]) -> AppliedChange:
        """Set these kube-apiserver flags on every host and verify the restart. A value of None removes a flag."""
        plans = {store: survey.apiserver_plan(store, flags) for store in self._every_host()}
        return self._apply(APISERVER, plans, {store: undo.taken(store, plans[store], APISERVER) for store in plans})

    def await_restart(self, host: Host, killed: str) -> None:
        """Wait for the kubelet to replace the scheduler process `killed`, and end any back-off that delays it."""
        (store,) = [store for store in self._stores() if store.host.name == host.name]
        try:
            backoff.await_restart(store, SCHEDULER, self._target.clock, self._progress, killed)
        finally:
            self._settled()  # puts the manifest back if the wait was cut short

    def hand_over(self, component: str, change: SettingsChange, spare: str | None) -> Iterator[Handover]:
        """Back up each host's files in turn, and yield a Handover so that a learner can edit them by hand."""
        for store in self._every_host():
            if component == SCHEDULER:
                plan = survey.scheduler_plan(self._target, store, change)
            else:
                plan = survey.apiserver_plan(store, change.flags)
            settings = undo.taken(store, plan, component)
            handover = Handover(self._target, self._roller, self._progress, store, component, plan, settings, spare)
            yield handover
            handover.end_back_offs()

    def track_node_edits(self, name: str, keys: Sequence[str]) -> Callable[[], list[str]]:
        """Prepare for a learner to change the labels or taints with these keys on node `name` by hand.

        The returned function records the learner's changes in the journal, and returns the names of the changed nodes.
        """
        before = self._target.api.list("Node")
        return lambda: nodes.adopt(self._target, self._home(), before, name, keys)

    @contextmanager
    def reporting_node_edits(self) -> Iterator[None]:
        """When the block ends, list what others changed on nodes during it, with the commands that undo that.

        labctl does not undo those changes, because it cannot tell a learner's from an administrator's.
        """
        before = self._target.api.list("Node")
        try:
            yield
        finally:
            with suppress(TargetError):
                if edits := nodes.edits_by_others(before, self._target.api.list("Node"), self._home().journal.nodes):
                    self._progress.warn(leftovers.node_edits(edits))

    def revert_components(self, defaults: Mapping[str, Any] = {}) -> AppliedChange | None:
        """Undo the active exercise's settings of the API server and the scheduler, with at most one restart of each.

        The scheduler keeps its --config flag and mount. A field that was unset before the exercise gets its value from
        `defaults`, if that has one. Returns None if the scheduler had nothing to undo.
        """
        return self._revert(defaults, self._salt())

    def _revert(self, defaults: Mapping[str, Any], salt: str) -> AppliedChange | None:
        self._revert_apiserver()
        plans = self._undoing(SCHEDULER, defaults, salt)
        rollout = self._undo(SCHEDULER, plans) if plans else None
        self._forget_settings()
        return rollout

    def originals(self) -> dict[str, tuple[str, bytes]]:
        """Return the path and original content of the scheduler's manifest, for each host where labctl changed it."""
        return {
            store.host.name: (ledger.manifest, store.data(version))
            for store in self._stores()
            if (ledger := store.journal.ledgers.get(SCHEDULER)) and (version := ledger.baseline.files[ledger.manifest])
        }

    def claim(self, obj: Object, *, disruptive: bool = False) -> Object:
        """Prepare an object for creation, and return it with labctl's label and annotation.

        This creates its namespace and records it in the journal, so that a teardown deletes the object even if the user
        creates it. A `disruptive` object could get in the way of other people's pods, so `make_way` deletes it.
        """
        return self._objects.claim(obj, disruptive)

    def create(self, obj: Object, *, disruptive: bool = False) -> Object:
        """Create an object that a teardown will delete. This fails if someone else's object has that name."""
        return self._objects.create(obj, disruptive)

    def delete(self, kind: str, name: str, namespace: str | None = None) -> None:
        """Delete an object that labctl created, and wait until it and its pods are gone."""
        self._objects.delete(kind, name, namespace)

    def change_node(
        self,
        name: str,
        *,
        labels: Mapping[str, str | None] = {},
        add_taints: Sequence[Object] = (),
        remove_taints: Sequence[str] = (),
        unschedulable: bool | None = None,
        preview: Callable[[Object], None] = lambda node: None,
    ) -> None:
        """Change a node's labels, taints or cordon, after recording their earlier values in the journal.

        `preview` is called first, with the node as it will be. A teardown undoes the change even if the user makes it
        during that call.
        """
        if labels.keys() & self._target.release.topology_labels:
            self.protect_topology_labels()
        nodes.change(self._target, self._home(), name, labels, add_taints, remove_taints, unschedulable, preview)

    def redo_node_changes(self) -> None:
        """Put back any of labctl's own labels, taints and cordons that a learner has removed."""
        nodes.redo_changes(self._target.api, self._home())

    def protect_topology_labels(self) -> None:
        """Have the API server refuse other people's pods whose zone or region label the exercise could overwrite."""
        if not (self._target.disposable or len(self._objects.policies()) == len(topology_labels.POLICY_KINDS)):
            self._progress.note("Until the exercise ends, new pods that set their own zone or region are refused.")
            for obj in topology_labels.policy(self._target.release.topology_labels, self._target.name):
                self.create(obj)
            self._target.clock.sleep(topology_labels.POLICY_DELAY)

    def make_way(self) -> None:
        """Remove whatever gets in the way of other people's pods, and leave the rest of the exercise to look at."""
        self.clear(only_disruptive=True)
        if self._objects.policies():  # The API server still copies the nodes' own zones, because of labctl's flag.
            self._revert_apiserver()

    def clear(self, *, only_disruptive: bool = False) -> None:
        """Delete labctl's objects, and then undo its changes to nodes.

        The objects go first so that none of labctl's pending pods is scheduled to a node whose taint has just been
        removed.
        """
        try:
            self._objects.clear(only_disruptive)
        finally:  # A pod that is stuck terminating must not keep a node cordoned.
            nodes.undo_changes(self._target.api, self._home(), self._progress)
        self._end_protection()

    def sweep(self) -> None:
        """Do what `clear` does, and also remove labctl's objects and node changes that the journal does not list."""
        self._objects.adopt_strays()
        nodes.recover(self._home(), nodes.annotated(self._target.api))
        self.clear()

    def restore(self, *, accept: bool = False) -> list[Restored]:
        """Put the cluster back as labctl found it, and archive the record of the original files.

        With `accept`, files that someone else has changed since the backup are kept.
        """
        if accept:
            self._revert_in_edited_files()
        apiserver = self._restoring(APISERVER, accept=accept)
        scheduler = self._restoring(SCHEDULER, accept=accept)
        self._roller.roll(apiserver)  # first, because the later steps need the API
        stale = [step.store for step in scheduler if steps.leaves_config_unloaded(step)]
        if stale:
            # The scheduler reloads its config only when its manifest changes. Change the manifest now, so that
            # restoring it causes a restart.
            plans = {
                store: survey.scheduler_plan(self._target, store, SettingsChange(), restart=True) for store in stale
            }
            self._apply(SCHEDULER, plans)
        if stale or apiserver:
            scheduler = self._restoring(SCHEDULER, accept=accept)
        self._roller.roll(scheduler)
        self.sweep()  # last, so that a pod that is stuck terminating cannot delay restoring the files
        self._objects.remove_namespaces()
        self.finish()
        return [
            Restored(step.store.host.name, path, "restored" if version else "removed")
            for step in (*apiserver, *scheduler)
            for path, _, version in step.change.differences()
        ]

    def _salt(self) -> str:
        """Return a suffix that gives an exercise's manifest a pod UID that the kubelet has never seen.

        A real kubelet counts exits by pod UID, so repeating an exercise would otherwise lengthen its crash back-off.
        """
        return "" if self._target.disposable else f"{int(self._target.clock.now() * 1000):x}"

    def _journals(self) -> dict[str, Journal]:
        return {store.host.name: store.last_known for store in self._held}

    def _report(self, error: BaseException, *, with_changes: bool) -> None:
        """Say what remains, from the journals in memory, since the cluster may be out of reach."""
        if self._held:  # Otherwise the lock was never taken.
            self._progress.knows_cluster_state = True
            changes = leftovers.changes(self._target.name, self._held, self._objects.names) * with_changes
            final_report.report(self._target, self._progress, error, changes)

    def _stores(self) -> list[JournalStore]:
        """Return each host's journal store, and lock the hosts again if they have changed.

        The hosts of `sim` and `local` change when an exercise sets another topology.
        """
        hosts = self._target.hosts
        if [host.name for host in hosts] != [store.host.name for store in self._held]:
            self._lock.take(hosts)
            self._held = [JournalStore(host, self._lock) for host in hosts]
        self._lock.renew()
        return self._held

    def _home(self) -> JournalStore:
        return home(self._stores())

    def _settled(self) -> list[JournalStore]:
        """Finish or undo any change that was interrupted, and return the hosts' journal stores."""
        for store in self._stores():
            store.follow_address()
        self._roller.settle(self._stores())
        return self._stores()

    def _every_host(self) -> list[JournalStore]:
        stores = self._settled()
        survey.require_every_host(self._target)
        return stores

    def _revert_apiserver(self) -> None:
        """Restore kube-apiserver's original manifest. If someone has edited it since, remove only labctl's flags."""
        ledgers = {store: store.journal.ledgers.get(APISERVER) for store in self._settled()}
        if not any(each and baseline.drift(each, baseline.present(store, each)) for store, each in ledgers.items()):
            self._roller.roll(self._restoring(APISERVER, accept=False))
        elif plans := self._undoing(APISERVER, {}):
            self._undo(APISERVER, plans)
        self._end_protection()

    def _end_protection(self) -> None:
        """Remove the admission policy, unless a change of labctl's can still overwrite a pod's zone or region."""
        if not self._objects.policies() or self._home().journal.nodes:
            return
        gates_changed = any("--feature-gates" in undo.held(store, APISERVER) for store in self._stores())
        if not (gates_changed and topology_labels.on_some_node(self._target.api, self._target.release.topology_labels)):
            self._objects.remove_policies()

    def _undoing(self, component: str, defaults: Mapping[str, Any], salt: str = "") -> dict[JournalStore, Plan]:
        plans = {store: undo.plan_for(self._target, store, component, defaults, salt) for store in self._stores()}
        return {store: plan for store, plan in plans.items() if plan}

    def _undo(self, component: str, plans: dict[JournalStore, Plan]) -> AppliedChange:
        known = {store: undo.held(store, component) for store in plans}
        rollout = self._apply(component, plans)
        for store, settings in known.items():
            undo.drop_from_accepted(store, component, settings)
        return rollout

    def _revert_in_edited_files(self) -> None:
        """Take the active exercise's settings out of files that `--accept` is about to keep."""
        if any(
            undo.held(store, component) and baseline.drift(ledger, baseline.present(store, ledger))
            for store in self._settled()
            for component, ledger in store.journal.ledgers.items()
        ):
            try:
                self._revert({}, salt="")  # exactly the edits that the restore has previewed
            except LabError as error:  # The user's edit may have broken the component. Restore the other files anyway.
                self._progress.note(
                    f"warning: the edited files may keep settings of exercise {self.active_exercise}: {error}"
                )

    def _restoring(self, component: str, *, accept: bool) -> list[steps.HostStep]:
        changed = [store for store in self._settled() if component in store.journal.ledgers]
        return [steps.restore(self._target, store, component, accept=accept) for store in changed]

    def _apply(
        self,
        component: str,
        plans: dict[JournalStore, Plan],
        held: Mapping[JournalStore, undo.Settings] = {},
        copy_to: str | None = None,
    ) -> AppliedChange:
        todo = [
            steps.edit(self._target, store, component, plan, held.get(store, {}), copy_to)
            for store, plan in plans.items()
        ]
        by_host = {store.host.name: plan for store, plan in plans.items()}
        self._preview(by_host)
        proved = self._roller.roll([step for step in todo if step])
        running = {
            store.host.name: proved.get(store.host.name)
            or proof.RunningComponent(store.host.component(component).process, plan.config)
            for store, plan in plans.items()
        }
        return AppliedChange(
            plans=by_host,
            restarted=bool(proved),
            processes={name: found.process for name, found in running.items()},
            config=next(iter(running.values())).config,
        )

    def _hold(self, store: JournalStore, settings: undo.Settings) -> None:
        """Record which of the scheduler's settings on this host belong to the active exercise."""
        if ledger := store.journal.ledgers.get(SCHEDULER):
            store.record(ledgers=store.journal.ledgers | {SCHEDULER: replace(ledger, settings=settings, undo=())})

    def _forget_settings(self) -> None:
        for store in self._stores():
            self._hold(store, {})
