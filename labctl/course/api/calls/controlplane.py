"""Changing the scheduler's and the API server's settings."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from labctl.course.api import manual_commands, user_pods
from labctl.course.api.calls.base import Calls
from labctl.course.records.record import MovedFlag, Restart
from labctl.course.settings import Skip
from labctl.kube.component.descriptor import APISERVER, SCHEDULER
from labctl.kube.objects.kinds import Object
from labctl.surgery import topology_labels
from labctl.targets.base import scheduler_log

if TYPE_CHECKING:
    from labctl.surgery.editing.change import SettingsChange


class ControlPlaneCalls(Calls):
    """The methods of `Lab` that change the scheduler's and the API server's settings."""

    def log(self) -> str:
        """Return what the scheduler has logged since it last started."""
        return scheduler_log(self._target)

    def configure(
        self,
        label: str,
        *,
        flags: Mapping[str, str] | None = None,
        profiles: Sequence[Object] = (),
        backup: str | None = None,
        **fields: Any,
    ) -> Restart:
        """Set fields and add profiles in the scheduler's config file, restart it, and verify that it uses them."""
        from labctl.scheduler.framework.interface import points_by_name
        from labctl.surgery.editing.change import SettingsChange

        if profiles:
            asked = user_pods.scheduler_names(self._target.api.list("Pod"))
            for name in asked.keys() & {profile["schedulerName"] for profile in profiles}:
                raise Skip(f"its profile {name} would decide where {asked[name]} goes")
        flags = {**(flags or {})}
        descriptions = [f"{name}: {value}" for name, value in fields.items()]
        descriptions += [f"the profile {profile['schedulerName']}" for profile in profiles]
        change = SettingsChange(
            fields=fields, flags=dict(flags), profiles=list(profiles), extra_plugins=points_by_name(self._plugins)
        )
        self._announce_edit(SCHEDULER, change, descriptions, backup)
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
        """Return `name` if no profile or pod uses it as a scheduler name, or else `name-2`, `name-3` and so on."""
        now = self.model.snapshot()
        used = {profile.scheduler_name for profile in now.config.profiles} | user_pods.scheduler_names(
            now.objects
        ).keys()
        return next(each for each in (name, *(f"{name}-{n}" for n in range(2, len(used) + 2))) if each not in used)

    def enable_api_feature(self, gate: str) -> None:
        """Turn on a feature gate of kube-apiserver, which restarts it."""
        from labctl.surgery.editing.change import SettingsChange

        if gate == "PodTopologyLabelsAdmission":
            copied = () if self.release.copies_topology_labels else self.release.topology_labels
            if topology_labels.on_some_node(self._target.api, copied):
                self._session.protect_topology_labels()
            user_pods.keep_own_zones(self._target)
        change = SettingsChange(flags={"feature-gates": f"{gate}=true"})
        self._announce_edit(APISERVER, change, [], None)
        self._session.apiserver(change.flags)

    def reset(self, **unset: Any) -> None:
        """Undo the exercise's changes of fields, profiles and flags.

        Keywords give values to fields that were unset before.
        """
        if not self._restoring and self._session.revert_components(unset):
            self._narrator.note("The control plane has its earlier settings again.")

    def _announce_edit(
        self, component: str, change: "SettingsChange", descriptions: list[str], backup: str | None
    ) -> None:
        if self._by_hand:
            from labctl.course.api.tasks import files

            if backup and not self.record.restarts and all(host.stat(backup) for host in self._target.hosts):
                self._narrator.note(
                    "The backup is there from an earlier time, and what is done already is no task. To do it all, "
                    f"stop and run `labctl teardown --restore --on {self._target.name}`."
                )
            handovers = self._session.hand_over(component, change, backup)
            settings, folder = ", ".join(descriptions) or "no new setting", self._workspace if self._simulated else None
            files.by_hand(self._target, handovers, change, settings, self._narrator, folder)
        else:
            descriptions = [*descriptions, *(f"--{name}={value}" for name, value in change.flags.items())]
            text = f"Give {'the scheduler' if component == SCHEDULER else component} {', '.join(descriptions)}"
            self._narrator.step(text, lambda: manual_commands.edit(self._target, component, change))

    def _moved_flags(self) -> list[MovedFlag]:
        """Return the flags that move into the config file.

        They come from the original manifest, so a rerun shows the same.
        """
        from labctl.kube.component.startup import read_static_pod
        from labctl.surgery.editing import moves
        from labctl.surgery.editing.editable import config_place

        for path, manifest in self._session.originals().values():
            pod = read_static_pod(manifest, path)
            moving = moves.movable(pod, config_place(pod).named)
            outcomes = moves.outcomes(pod, moving, moves.with_moved({}, moving))
            return [MovedFlag(move.flag, move.field, move.outcome) for move in outcomes]
        return []
