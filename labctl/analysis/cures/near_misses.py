"""Picks, among the nodes that reject a pod, those that are worth fixing or copying."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence

from labctl.analysis.cures.fix import Fix
from labctl.analysis.to_objects import STATE_TAINTS, daemons_of, node_like, pod_object
from labctl.kube.cluster import Cluster
from labctl.kube.objects.kinds import Object
from labctl.kube.objects.pods import Pod
from labctl.kube.objects.types import HOSTNAME, ZONE
from labctl.scheduler.framework.causes import Cause

MOST_MODELS = 4  # the most kinds of node to try adding


def models(cluster: Cluster, causes: Mapping[str, Sequence[Cause]]) -> list[str]:
    """Return one node of each kind that would accept the pod if it were empty and healthy, the commonest kind first."""
    kinds: dict[object, list[str]] = defaultdict(list)
    for name in sorted(causes):
        if all(map(_gone_on_a_new_node, causes[name])):
            node = cluster.nodes[name]
            kinds[node.allocatable.get("cpu"), len(node.allocatable), node.taints, node.labels.get(ZONE)].append(name)
    return [names[0] for names in sorted(kinds.values(), key=len, reverse=True)[:MOST_MODELS]]


def node_with_daemons(cluster: Cluster, model: str) -> list[Object]:
    """Return the objects of a new node like `model`, with copies of its DaemonSet pods and static pods."""
    made = node_like(cluster, model)
    return made + [_on(made[0]["metadata"]["name"], daemon) for daemon in daemons_of(cluster, model)]


def in_turn(choices: Sequence[Sequence[Fix]]) -> Iterator[list[Fix]]:
    """Given the fixes for each of a node's causes, yield every cause's first fix, then every second fix, and so on."""
    for turn in range(max(map(len, choices), default=0) if all(choices) else 0):
        picked = (each[min(turn, len(each) - 1)] for each in choices)
        yield list({fix.text: fix for fix in picked}.values())


def distinct(causes: Mapping[str, Sequence[Cause]]) -> list[tuple[frozenset[str], str, list[Cause]]]:
    """Return each set of rules that some node fails, with the node closest to passing and its causes.

    Small sets are first.
    """
    closest: dict[frozenset[str], tuple[float, str, list[Cause]]] = {}
    for node in sorted(causes):
        node_causes = _of_one_term(causes[node])
        rules, distance = rules_of(node_causes), sum(map(_distance, node_causes))
        if rules not in closest or distance < closest[rules][0]:
            closest[rules] = distance, node, node_causes
    ranked = sorted(closest, key=lambda rules: (len(rules), closest[rules][:2]))
    return [(rules, *closest[rules][1:]) for rules in ranked]


def rules_of(causes: Sequence[Cause]) -> frozenset[str]:
    return frozenset(cause.kind + cause.rule for cause in causes)


def _of_one_term(causes: Sequence[Cause]) -> list[Cause]:
    """Drop the causes of all node affinity terms but the easiest, because a node needs to match only one term."""
    failures = Counter(each.facts["term"] for each in causes if each.kind == "nodeAffinity" and "needs" in each.facts)
    easiest = min(failures, key=failures.__getitem__, default=None)
    return [each for each in causes if each.kind != "nodeAffinity" or easiest in (None, each.facts["term"])]


def _distance(cause: Cause) -> float:
    """Return a rough measure of how far a node is from passing the rule. Smaller is closer."""
    facts = cause.facts
    if cause.kind == "resource":
        return float(1 - facts["free"] / max(facts["wanted"], 1))
    return (
        float(facts["skew"])
        if cause.kind == "skew"
        else 0.5 + 0.01 * (len(cause.objects) - len(facts.get("free", ())) * 2)
    )


def _gone_on_a_new_node(cause: Cause) -> bool:
    if cause.kind == "resource":
        return bool(cause.facts["wanted"] <= cause.facts["allocatable"])
    if cause.kind in ("podAntiAffinity", "othersAntiAffinity", "skew"):
        return bool(cause.facts["topologyKey"] == HOSTNAME)
    if cause.kind == "taint":
        return bool(cause.facts["key"].startswith(STATE_TAINTS))
    return cause.kind in (
        "hostPort",
        "volumeLimit",
        "disk",
        "cordon",
        "devicesInUse",
        "deviceCounter",
        "deviceCapacity",
    )


def _on(node: str, daemon: Pod) -> Object:
    """Return a copy of a DaemonSet pod or static pod, bound to the new node."""
    obj = pod_object(daemon)
    obj["metadata"]["name"] += "-new"
    obj["spec"].get("affinity", {}).pop("nodeAffinity", None)
    obj["spec"]["nodeName"] = node
    return obj
