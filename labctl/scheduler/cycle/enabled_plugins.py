"""Decides which of a profile's plugins are instantiated for a pod, and which of them run at each extension point."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from msgspec import Struct

from labctl.kube.objects.pods import Template
from labctl.scheduler.cycle.profile import Profile
from labctl.scheduler.framework.interface import SKIP, Handle, Ints, Plugin, View

Names = tuple[str, ...]
Weights = tuple[tuple[str, Ints | None], ...]
"""Score plugins, each with its weight, or with None for 1."""


class Stages(Struct, frozen=True):
    """The names of the plugins that run at each extension point, in order. Most templates share one instance."""

    users: Names  # users' plugins
    local: Names  # plugins whose results can be cached: see `Plugin.local`
    pre_filters: Names
    filters: Names
    post_filters: Names
    scores: Weights
    reserves: Names
    permits: Names
    pre_binds: Names
    binds_at_once: bool  # whether there are no Reserve, Permit or PreBind plugins to run
    # The filters and scores again, split by how often they run: static ones once, local ones on the nodes whose pods
    # changed, and fresh ones in every cycle.
    static_filters: Names
    local_filters: Names
    fresh_filters: Names
    static_scores: Weights
    local_scores: Weights
    fresh_scores: Weights


class EnabledPlugins:
    """The plugins of one profile that apply to a pod. Pods to which the same plugins apply share one instance."""

    def __init__(self, profile: Profile, handle: Handle, pod: Template) -> None:
        self._profile = profile
        self._makers: list[tuple[str, Callable[[Template, Handle], Plugin], Handle]] = []
        points, classes = profile.enabled(for_volumes=True) if pod.spec.volumes else (profile.points, profile.classes)
        for name, cls in classes.items():
            if name in profile.users:
                self._makers.append((name, profile.users[name].plugin, handle))
            elif cls.concerns(pod):
                self._makers.append((name, cls, handle._replace(args=profile.args.get(name, {}))))
        present = {name for name, _, _ in self._makers}
        self._points = {point: tuple(n for n in names if n in present) for point, names in points.items()}
        # A user's plugin may answer differently for each pod and attempt, so it is called in each cycle, not at set-up.
        self._pre_filters = [name for name in self._points["preFilter"] if name not in profile.users]
        self._pre_scores = [name for name in self._points["preScore"] if name not in profile.users]
        self._stages: dict[tuple[Names, ...], Stages] = {}

    def set_up(self, pod: Template, nodes: View, known: Mapping[str, Plugin]) -> tuple[dict[str, Any], Stages]:
        """Instantiate the plugins for a template, and return them by name with the order in which they run.

        `known` has the local plugins of another template with the same spec, which are reused.
        """
        plugins: dict[str, Any] = {name: known.get(name) or make(pod, handle) for name, make, handle in self._makers}
        skipped, with_result = [], []
        for name in self._pre_filters:
            if (verdict := plugins[name].pre_filter(pod, nodes)) is SKIP:
                skipped.append(name)
            elif verdict is not None:
                with_result.append(name)
        unscored = [name for name in self._pre_scores if plugins[name].pre_score(pod, nodes) is SKIP]
        unscored += [name for name in self._points["score"] if not plugins[name].has_scores]
        relative = [name for name in self._points["score"] if plugins[name].relative]
        answers = tuple(skipped), tuple(with_result), tuple(unscored), tuple(relative)
        if (stages := self._stages.get(answers)) is None:
            stages = self._stages[answers] = self._stages_of(plugins, *answers)
        return plugins, stages

    def _stages_of(
        self, plugins: dict[str, Plugin], skipped: Names, with_result: Names, unscored: Names, relative: Names
    ) -> Stages:
        """Build the Stages. A local plugin's PreFilter is left out if it returned None at set-up."""
        points, weights = self._points, self._profile.weights
        local = tuple(name for name, plugin in plugins.items() if plugin.local)
        static = {name for name in local if plugins[name].static}
        unskipped = {point: tuple(name for name in names if name not in skipped) for point, names in points.items()}
        filters = unskipped["filter"]
        scores = tuple(
            (n, None if weights[n] == 1 else np.array(weights[n])) for n in points["score"] if n not in unscored
        )
        lasting = set(local) - set(relative)
        return Stages(
            users=tuple(name for name in plugins if name in self._profile.users),
            local=local,
            pre_filters=tuple(name for name in unskipped["preFilter"] if name in with_result or name not in local),
            filters=filters,
            post_filters=points["postFilter"],
            scores=scores,
            reserves=unskipped["reserve"],
            permits=unskipped["permit"],
            pre_binds=unskipped["preBind"],
            binds_at_once=not (unskipped["reserve"] or unskipped["permit"] or unskipped["preBind"]),
            static_filters=tuple(name for name in filters if name in static),
            local_filters=tuple(name for name in filters if name in local and name not in static),
            fresh_filters=tuple(name for name in filters if name not in local),
            static_scores=tuple(each for each in scores if each[0] in lasting & static),
            local_scores=tuple(each for each in scores if each[0] in lasting - static),
            fresh_scores=tuple(each for each in scores if each[0] not in lasting),
        )
