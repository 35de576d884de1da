"""What an exercise's do, observe and teardown steps get. It is the same on every target.

Every exercise imports this, and `labctl list` imports every exercise. So the model is imported where it is used.
"""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from labctl.course.api import byhand, bystanders, nodes, priority, workloads
from labctl.course.api.model import Model
from labctl.course.api.nodes import Node
from labctl.course.api.show import Show
from labctl.course.narrator import Narrator
from labctl.course.records.record import MovedFlag, Placement, Record, Restart
from labctl.course.settings import Settings, Skip
from labctl.course.source.reader import Reader
from labctl.errors import ApiError, InputError
from labctl.kube.objects.kinds import Object
from labctl.surgery.objects import identity, is_ours
from labctl.targets.base import Target, scheduler_log

if TYPE_CHECKING:
    from labctl.course.api.watch import Watch
    from labctl.surgery.session import Session

CORDON = {"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"}


class Lab:
    def __init__(
        self,
        target: Target,
        session: "Session",
        record: Record,
        settings: Settings,
        narrator: Narrator,
        plugins: Mapping[str, type],
        *,
        restoring: bool = False,
    ) -> None:
        self._target, self._session, self._settings, self._narrator = target, session, settings, narrator
        self._plugins, self._restoring = plugins, restoring
        self._logged = False
        self.release = target.release  # the model's; on a real cluster it can be just the nearest
        self.minor = int(target.version.split(".")[1])  # the target's own
        self.record = record
        self.show = Show(record, narrator)
        self.model = Model(target, record, settings, plugins)
        self.read = Reader(record, settings.source, target.release, narrator)

    # What the target has

    def need(self, holds: object, what: str) -> None:
        """Skip the exercise unless `holds`. `what` completes "needs ..."."""
        if not holds:
            raise Skip(f"needs {what}")

    def need_made_up_nodes(self) -> None:
        self.need(self._target.disposable, "made-up nodes, which only sim and local can have")

    def nodes(self) -> list[Node]:
        return nodes.of(self._target.api, self.release)

    def pick(self, count: int, *, cpu: int = 0, memory: int = 0) -> list[Node]:
        """Usable nodes with this much room: workers first, and the roomiest first. Skips if there are too few."""
        found = [node for node in self.nodes() if node.usable and node.free_cpu >= cpu and node.free_memory >= memory]
        room = f" with {cpu}m of CPU and {memory} MiB free" if cpu or memory else ""
        self.need(len(found) >= count, f"{count} untainted nodes{room}, and there are {len(found)}")
        return sorted(found, key=lambda node: (node.control_plane, -node.free_cpu, node.name))[:count]

    def get(self, obj: Object) -> Object:
        """The object as the API has it now."""
        return self._target.api.get(obj["kind"], obj["metadata"]["name"], obj["metadata"].get("namespace")) or {}

    def events(self, obj: Object) -> list[str]:
        """The reasons of the events about an object that `create` gave."""
        events = self._target.api.list("Event", obj["metadata"].get("namespace"))
        return [event["reason"] for event in events if event["involvedObject"].get("uid") == obj["metadata"]["uid"]]

    def log(self) -> str:
        """What the scheduler has logged since it last started."""
        return scheduler_log(self._target)

    def note(self, name: str, value: object) -> None:
        """Keep a JSON value for `expect`, in the record's `facts`."""
        self.record.facts[name] = value

    def pause(self, seconds: float, what: str) -> None:
        with self._narrator.waiting(what):
            self._target.clock.sleep(seconds)

    # The control plane

    def configure(
        self,
        label: str,
        *,
        flags: Mapping[str, str] | None = None,
        profiles: Sequence[Object] = (),
        backup: str | None = None,
        **fields: Any,
    ) -> Restart:
        """Set fields and add profiles in the scheduler's config file, restart it, and prove that it took."""
        from labctl.scheduler.framework.interface import points_by_name
        from labctl.surgery.editing.change import Change

        if profiles:
            asked = bystanders.scheduler_names(self._target.api.list("Pod"))
            for name in asked.keys() & {profile["schedulerName"] for profile in profiles}:
                raise Skip(f"its profile {name} would decide where {asked[name]} goes")
        flags = dict(flags or {})
        told = [f"{name}: {value}" for name, value in fields.items()]
        told += [f"the profile {profile['schedulerName']}" for profile in profiles]
        told += [f"--{name}={value}" for name, value in flags.items()]
        config = fields | ({"profiles": list(profiles)} if profiles else {})
        self._narrator.step(
            f"Give the scheduler {', '.join(told)}", lambda: byhand.edit(self._target, "kube-scheduler", flags, config)
        )
        change = Change(
            fields=fields, flags=dict(flags), profiles=list(profiles), extra_plugins=points_by_name(self._plugins)
        )
        rollout = self._session.scheduler(change, also_backup_to=backup)
        assert rollout.config
        if rollout.restarted:
            self._narrator.note("A new scheduler process runs this config: its /configz says so.")
        self._logged |= "vmodule" in flags or "v" in flags
        self.record.restarts[label] = Restart(
            processes=list(rollout.processes.values()),
            percentage=rollout.config.percentage_of_nodes_to_score,
            profiles=[profile.scheduler_name for profile in rollout.config.profiles],
            moved=self._moved_flags(),
        )
        return self.record.restarts[label]

    def free_name(self, name: str) -> str:
        """For a new profile: `name`, or one like it if a profile or someone's pod has that."""
        now = self.model.snapshot()
        used = {profile.scheduler_name for profile in now.config.profiles} | bystanders.scheduler_names(
            now.objects
        ).keys()
        return next(each for each in (name, *(f"{name}-{n}" for n in range(2, len(used) + 2))) if each not in used)

    def enable_api_feature(self, gate: str) -> None:
        flags = {"feature-gates": f"{gate}=true"}
        self._narrator.step(
            f"Turn on {gate} in kube-apiserver", lambda: byhand.edit(self._target, "kube-apiserver", flags)
        )
        self._session.apiserver(flags)

    def reset(self, **unset: Any) -> None:
        """Put back the fields, profiles and flags that were changed. Keywords are for fields that had no value."""
        if not self._restoring and self._session.revert_components(unset):
            self._narrator.note("The control plane has its earlier settings again.")

    def _moved_flags(self) -> list[MovedFlag]:
        """Of the manifest as labctl first found it, so that a second run has the same table as the first."""
        from labctl.kube.component.startup import read_static_pod
        from labctl.surgery.editing import moves
        from labctl.surgery.editing.editable import config_place

        for path, manifest in self._session.originals().values():
            pod = read_static_pod(manifest, path)
            moving = moves.movable(pod, config_place(pod).named)
            outcomes = moves.outcomes(pod, moving, moves.with_moved({}, moving))
            return [MovedFlag(move.flag, move.field, move.outcome) for move in outcomes]
        return []

    # Nodes

    def set_topology(self, name: str) -> None:
        self.need_made_up_nodes()
        made = self._settings.nodes_of(name)
        self._narrator.step(f"Set the nodes to {name}", lambda: byhand.create(made[:1]) + f"\n# {len(made)} like it")
        self._target.set_nodes(made)

    def cordon(self, node: Node) -> None:
        # A controller would add the taint a moment later. Adding it now leaves no moment with only half of a cordon.
        command = byhand.kubectl("cordon", node.name)
        self._change_node(node, f"Cordon {node.name}", command, unschedulable=True, add_taints=[CORDON])

    def taint(self, node: Node, key: str, value: str, effect: str = "NoSchedule") -> None:
        taint = f"{key}={value}:{effect}"
        command = byhand.kubectl("taint", "node", node.name, taint)
        added = [{"key": key, "value": value, "effect": effect}]
        self._change_node(node, f"Taint {node.name} with {taint}", command, add_taints=added)

    def untaint(self, node: Node, key: str) -> None:
        command = byhand.kubectl("taint", "node", node.name, f"{key}-")
        self._change_node(node, f"Take {key} off {node.name}", command, remove_taints=[key])

    def label(self, node: Node, labels: Mapping[str, str]) -> None:
        pairs = [f"{name}={value}" for name, value in labels.items()]
        command = byhand.kubectl("label", "--overwrite", "node", node.name, *pairs)
        self._change_node(node, f"Label {node.name} with {', '.join(pairs)}", command, labels=dict(labels))

    def _change_node(self, node: Node, text: str, command: str, **change: Any) -> None:
        def preview(changed: Object) -> None:
            self._narrator.step(text, lambda: command)

        self._session.change_node(node.name, preview=preview, **change)

    # Workloads

    def place(self, label: str, *objects: Object) -> Placement:
        """Predict where these Pods and Deployments will go, create them, and record where they went."""
        from labctl.course.api.watch import Watch

        claimed = self._announced(f"Place {workloads.describe(objects)}", objects)
        before = self.model.snapshot()
        names = set(map(identity, claimed))
        if pasted := [obj for obj in before.objects if identity(obj) in names]:
            for obj in pasted:  # The prediction starts from a cluster without them.
                self._session.delete(obj["kind"], obj["metadata"]["name"], obj["metadata"].get("namespace"))
            before = self.model.snapshot()
        watch = Watch(before, claimed, self._settings.seed, self._plugins)
        for obj in claimed:
            self._session.create(obj)
        return self._outcome(label, watch)

    def look_again(self, label: str, *pods: Object) -> Placement:
        """Predict and record where bare pods stand after a change that may have woken them."""
        from labctl.analysis.prediction import unbound
        from labctl.course.api.watch import Watch

        waiting = [unbound(self.get(pod)) for pod in pods]
        watch = Watch(self.model.snapshot(without=pods), waiting, self._settings.seed, self._plugins)
        return self._outcome(label, watch)

    def _outcome(self, label: str, watch: "Watch") -> Placement:
        placement = self.record.placements[label] = watch.outcome(self._target, self._narrator, logged=self._logged)
        self._narrator.note(f"{label}: {placement.summary}")
        return placement

    def create(self, obj: Object) -> Object:
        """Create any object, without waiting for the scheduler."""
        (claimed,) = self._announced(f"Create {workloads.describe([obj])}", [obj])
        return self._session.create(claimed)

    def _announced(self, text: str, objects: Sequence[Object]) -> list[Object]:
        """The objects as they are to be created. They are shown just so, so that pasted ones are as safe as ours."""
        harmless = priority.harmless(objects, self._target.api)
        claimed = [self._session.claim(obj, disruptive=workloads.takes_room(obj)) for obj in harmless]
        self._narrator.step(text, lambda: byhand.create(claimed))
        floor = len(claimed) - len(objects)
        for obj in claimed[:floor]:
            self._session.create(obj)
        return claimed[floor:]

    def patch(self, obj: Object, patch: Object) -> Object:
        """Apply a JSON merge patch to an object that the exercise made, and give the result."""
        self._narrator.step(f"Patch {workloads.describe([obj])}", lambda: byhand.patch(obj, patch))
        self._require_own(obj)
        return self._target.api.patch(obj["kind"], obj["metadata"]["name"], obj["metadata"].get("namespace"), patch)

    def bind(self, pod: Object, target: Object) -> str | None:
        """Bind a pod as a scheduler would. Gives the API's message if it refuses."""
        name = pod["metadata"]["name"]
        binding = {"apiVersion": "v1", "kind": "Binding", "metadata": {"name": name, "namespace": workloads.NAMESPACE}}
        self._narrator.step(f"Bind {name} to {target}", lambda: byhand.create([binding | {"target": target}]))
        self._require_own(pod)
        try:
            self._target.api.bind(name, workloads.NAMESPACE, target)
        except ApiError as error:
            return str(error)
        return None

    def _require_own(self, obj: Object) -> None:
        if (found := self.get(obj)) and not is_ours(found):
            raise InputError(f"{workloads.describe([obj])} is someone else's, so labctl leaves it alone")

    def delete(self, *objects: Object) -> None:
        """Delete objects that the exercise made, and wait until their pods are gone."""
        self._narrator.step(f"Delete {workloads.describe(objects)}", lambda: byhand.on_objects("delete", objects))
        for obj in objects:
            self._session.delete(obj["kind"], obj["metadata"]["name"], obj["metadata"].get("namespace"))

    def clear(self) -> None:
        """Delete all that the exercise made, and give nodes back their taints, labels and cordons."""
        self._narrator.step("Delete the workloads, and put the nodes back", byhand.clear)
        self._session.clear()
