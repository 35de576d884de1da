"""NodeDeclaredFeatures rejects nodes whose kubelet does not declare a feature that the pod needs."""

import numpy as np

from labctl.kube.objects.types import PodSpec
from labctl.scheduler.cache.table import NodeTable
from labctl.scheduler.framework.causes import Cause, Causes
from labctl.scheduler.framework.interface import (
    SKIP,
    Code,
    Event,
    Filter,
    Handle,
    Mask,
    Plugin,
    PreFilter,
    Status,
    Template,
    View,
)


def needed_features(spec: PodSpec) -> dict[str, str]:
    """Return the node features that the pod needs, each with the part of the spec that needs it."""
    needed = {}
    containers = spec.containers + spec.init_containers
    if any(rule.action == "RestartAllContainers" for each in containers for rule in each.restart_policy_rules):
        needed["RestartAllContainersOnContainerExits"] = "a restart rule with the action RestartAllContainers"
    if spec.host_network and spec.host_users is False:
        needed["UserNamespacesHostNetworkSupport"] = "hostNetwork with hostUsers: false"
    return needed


def _nodes_without(table: NodeTable, feature: str) -> Mask:
    return table.cached(
        ("lacks", feature), lambda: np.array([feature not in n.features for n in table.nodes], np.bool_)
    )


class NodeDeclaredFeatures(Plugin, PreFilter, Filter):
    code = Code.UNRESOLVABLE
    reason = "node(s) didn't match Pod's required features"
    events = Event.NODE_ADDED | Event.NODE_FEATURES
    local = static = True

    def __init__(self, pod: Template, handle: Handle) -> None:
        self._needed = needed_features(pod.spec) if handle.release.declared_features else {}
        self._nodes_without = {name: _nodes_without(handle.nodes, name) for name in self._needed}

    def pre_filter(self, pod: Template, nodes: View) -> Status | None:
        return None if self._needed else SKIP

    def filter(self, pod: Template, nodes: View) -> list[tuple[Mask, Status]]:
        refused = nodes.nothing()
        for without in self._nodes_without.values():
            refused |= nodes.of(without)
        return [(refused, Status(self.code, (self.reason,)))]

    def causes(self, pod: Template, nodes: View) -> Causes:
        for name, why in self._needed.items():
            if rows := nodes.rows[nodes.of(self._nodes_without[name])].tolist():
                rule = f"{why} needs the feature {name}"
                yield rows, Cause("feature", rule, "status.declaredFeatures lacks it", facts={"feature": name})
