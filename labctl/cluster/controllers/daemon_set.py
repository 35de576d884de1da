"""The DaemonSet controller: it runs one pod on each eligible node, and replaces old pods a few nodes at a time."""

import math
from collections import defaultdict
from itertools import islice

from labctl.cluster.api.owners import Owned
from labctl.cluster.api.store import Store
from labctl.cluster.controllers import base
from labctl.cluster.controllers.base import WorkloadController
from labctl.kube.objects.controllers import REVISION_LABEL, Controller, scaled
from labctl.kube.objects.fields import convert, without_nulls
from labctl.kube.objects.kinds import Object, Ref
from labctl.kube.objects.nodes import Node
from labctl.kube.objects.pods import Pod
from labctl.kube.objects.types import PodSpec, barring_taint

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_TOLERATED = (
    *((name, "NoExecute") for name in ("not-ready", "unreachable")),
    *((name, "NoSchedule") for name in ("disk-pressure", "memory-pressure", "pid-pressure", "unschedulable")),
)


def daemon_spec(spec: Object) -> Object:
    """Return a pod spec with the tolerations that Kubernetes adds to every DaemonSet pod."""
    spec = dict(without_nulls(spec))
    tolerated = [*_TOLERATED, *([("network-unavailable", "NoSchedule")] if spec.get("hostNetwork") else [])]
    added = [{"key": f"node.kubernetes.io/{name}", "operator": "Exists", "effect": how} for name, how in tolerated]
    return spec | {"tolerations": spec.get("tolerations", []) + added}


def suits(spec: PodSpec, node: Node, *, running: bool = False) -> bool:
    """Whether a DaemonSet's pod should be on the node.

    For a pod that is `running` there already, only NoExecute taints count.
    """
    taints = [each for each in node.taints if each.effect == "NoExecute"] if running else node.taints
    return (
        spec.node_name in ("", node.name)
        and spec.selects(node.name, node.labels)
        and barring_taint(spec.tolerations, taints) is None
    )


def node_of(pod: Pod) -> str:
    """Return the node that a DaemonSet's pod runs on or, while it is Pending, the node that its affinity names."""
    required = pod.template.spec.affinity.node_affinity.required
    terms = required.node_selector_terms if required else ()
    return pod.node or next((field.values[0] for term in terms for field in term.match_fields), "")


def _pinned(spec: Object, node: str) -> Object:
    """Return the spec with a node affinity that allows only this node."""
    term = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}
    affinity = spec.get("affinity", {})
    pinned = affinity.get("nodeAffinity", {}) | {REQUIRED: {"nodeSelectorTerms": [term]}}
    return spec | {"nodeName": "", "affinity": affinity | {"nodeAffinity": pinned}}


class _Daemons:
    """The state of each node for one version of a DaemonSet.

    It is updated node by node, because a rollout takes many syncs.
    """

    def __init__(self, obj: Object, owned: Owned, nodes: dict[str, Node]) -> None:
        self.obj, self.owned = obj, owned
        self.revision = base.revision_of(obj["spec"]["template"])
        self.spec = daemon_spec(obj["spec"]["template"]["spec"])
        self.typed = convert(self.spec, PodSpec)
        self.pods: dict[str, dict[str, Pod]] = defaultdict(dict)  # by node and key
        self.stale: dict[str, None] = dict.fromkeys(nodes)  # the nodes that the next sync must review
        self.suited: set[str] = set()
        self.unsuited: set[str] = set()  # the nodes that are not eligible, but have a pod
        self.busy: set[str] = set()  # the nodes that count against maxUnavailable or maxSurge
        self.outdated: dict[str, Pod] = {}  # by node, an old pod that is Ready and has no replacement yet
        self.unready: dict[str, Pod] = {}  # by node, an old pod that is not Ready, and so can be deleted at once
        owned.changed = {pod.key: pod for pod in owned}


class DaemonSetController(WorkloadController):
    def __init__(self, store: Store, kind: str) -> None:
        super().__init__(store, kind)
        self._known: dict[str, _Daemons] = {}
        store.cluster.on_node.append(self._node_changed)

    def sync(self, obj: Object, typed: Controller, owned: Owned) -> None:
        daemons = self._known.get(owned.ref.key)
        if daemons is None or daemons.obj["spec"] is not obj["spec"]:
            daemons = self._known[owned.ref.key] = _Daemons(obj, owned, self.cluster.nodes)
        changed, owned.changed = owned.changed or {}, {}
        for key, last in changed.items():
            daemons.stale[node := node_of(last)] = None
            daemons.pods[node].pop(key, None)
            if pod := owned.get(key):
                daemons.pods[node][key] = pod
        self._find_suited(daemons, inferred=self.cluster.inferred[owned.ref].assumed)
        strategy = typed.spec.update_strategy
        rolling, limits = strategy.type != "OnDelete", strategy.rolling_update
        surge = scaled(limits.max_surge, 0, len(daemons.suited), math.ceil) if rolling else 0
        without_pod = [node for node in daemons.stale if self._review(daemons, node, rolling, bool(surge))]
        daemons.stale = dict.fromkeys(without_pod)
        self._create(obj, daemons, owned, without_pod)  # as upstream, a refused pod ends the sync before any update
        self._delete(list(daemons.unready.values()))
        if surge and daemons.outdated:
            self._create(obj, daemons, owned, self._surge(daemons, owned, surge))
        elif rolling and daemons.outdated:
            allowed = max(scaled(limits.max_unavailable, 1, len(daemons.suited), math.ceil), 1)
            self._delete([daemons.outdated[node] for node in self._some(daemons.outdated, allowed - len(daemons.busy))])

    def _create(self, obj: Object, daemons: _Daemons, owned: Owned, nodes: list[str]) -> None:
        for node in nodes:
            template = obj["spec"]["template"] | {"spec": daemons.spec}
            made = base.pod_of(obj, template, {REVISION_LABEL: daemons.revision})
            made["spec"] = _pinned(made["spec"], node)
            self.store.create_pods(made, islice(self.store.generated_names(owned.ref.key), 1))

    def _surge(self, daemons: _Daemons, owned: Owned, surge: int) -> list[str]:
        """Return the nodes that get a new pod beside the old one.

        On nodes that are no longer eligible, delete the old pod if enough others are available.
        """
        outdated = daemons.outdated
        if daemons.unsuited and self.cluster.release.daemon_surge_skips_unsuited:
            stranded = {node: outdated[node] for node in sorted(daemons.unsuited) if node in outdated}
            outdated = {node: pod for node, pod in outdated.items() if node not in stranded}
            available = {pod.node for pod in owned.active.values() if pod.key not in owned.unready}
            self._delete([stranded[node] for node in self._some(stranded, len(available) - len(daemons.suited))])
        return self._some(outdated, surge - len(daemons.busy))

    def _find_suited(self, daemons: _Daemons, *, inferred: bool) -> None:
        """Update which nodes are eligible.

        If the DaemonSet is only `inferred` from its pods, a node is eligible only if it has had one of them.
        """
        for name in daemons.stale:
            node = self.cluster.nodes.get(name)
            suited = (
                node and suits(daemons.typed, node) and (not inferred or daemons.pods[name] or name in daemons.suited)
            )
            (daemons.suited.add if suited else daemons.suited.discard)(name)
            (daemons.unsuited.add if daemons.pods[name] and not suited else daemons.unsuited.discard)(name)

    def _review(self, daemons: _Daemons, name: str, rolling: bool, surging: bool) -> bool:
        """Delete the pods that should not be on a node, record its state, and return whether it needs a new pod."""
        node, pods, suited = self.cluster.nodes.get(name), daemons.pods[name], name in daemons.suited
        active = [pod for pod in pods.values() if not pod.template.terminating]
        active.sort(key=lambda pod: (not pod.node, pod.started))  # of duplicate pods, the oldest bound one stays
        new = [pod for pod in active if pod.template.labels.get(REVISION_LABEL, "") == daemons.revision]
        old = [pod for pod in active if pod not in new]
        daemons.outdated.pop(name, None)
        daemons.unready.pop(name, None)
        daemons.busy.discard(name)
        if not (node and suits(daemons.typed, node, running=True)):
            self._delete([pod for pod in active if node or not pod.node])
            return False
        self._delete(new[1:] + old[1:])
        new_ready, old_ready = (bool(each and each[0].key not in daemons.owned.unready) for each in (new, old))
        if rolling and old and not new and old_ready:
            daemons.outdated[name] = old[0]
        if surging:
            if old and new and (new_ready or not old_ready):
                self._delete(old)
            elif old and new:
                daemons.busy.add(name)
            elif old and not (suited or old_ready):
                if not self.cluster.release.daemon_surge_skips_unsuited:
                    return True
                daemons.unready[name] = old[0]
            return suited and not new and not old_ready
        spared = rolling and old and not new and not self.cluster.release.unready_daemons_count
        if (suited or pods) and not (len(active) == 1 and (new_ready or old_ready or spared)):
            daemons.busy.add(name)
        if old and new:
            self._delete(old)
        elif old and rolling and not old_ready:
            daemons.unready[name] = old[0]
        return suited and not pods

    def _some(self, nodes: dict[str, Pod], count: int) -> list[str]:
        """Choose up to `count` nodes at random, because upstream iterates over a Go map."""
        return self.store.random.sample(list(nodes), min(count, len(nodes))) if count > 0 else []

    def _delete(self, pods: list[Pod]) -> None:
        for pod in pods:
            self.store.delete_pod(pod)

    def _node_changed(self, old: Node | None, new: Node | None) -> None:
        for daemons in self._known.values():
            daemons.stale |= {node.name: None for node in (old, new) if node}
        for key in self.cluster.objects[self.kind]:
            self.store.enqueue(Ref(self.kind, key))
