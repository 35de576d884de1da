"""What a learner sees of the cluster during a challenge, in place of `kubectl get` and `kubectl describe`."""

from labctl.course.api import nodes
from labctl.course.api.challenge.situation import node_settings
from labctl.course.api.challenge.state import ClusterState, seen
from labctl.course.records.record import Figure, TableFigure, as_text
from labctl.targets.base import Target

BUDGET_STATUS = ("currentHealthy", "desiredHealthy", "disruptionsAllowed")


def figures(target: Target) -> list[Figure]:
    now = ClusterState(target)
    by_node: dict[str, list[str]] = {}
    for pod in map(seen, now.all("Pod")):
        by_node.setdefault(pod.node or "Pending", []).append(pod.name)
    pods = [[node, str(len(names)), as_text(names)] for node, names in sorted(by_node.items())]
    claims = [
        [each["metadata"]["name"], each["spec"].get("volumeName", "none")] for each in now.all("PersistentVolumeClaim")
    ]
    budgets = [
        [each["metadata"]["name"], *(as_text(each.get("status", {}).get(name)) for name in BUDGET_STATUS)]
        for each in now.all("PodDisruptionBudget")
    ]
    tables = [
        TableFigure("Nodes", ["node", "free", "labels and taints"], _node_rows(target)),
        TableFigure("Pods", ["node", "pods", "names"], pods),
        TableFigure("PersistentVolumeClaims", ["claim", "bound to"], claims),
        TableFigure("PodDisruptionBudgets", ["budget", *BUDGET_STATUS], budgets),
    ]
    return [table for table in tables if table.rows]


def _node_rows(target: Target) -> list[list[str]]:
    settings, rows = node_settings(target), []
    for node in nodes.of(target.api, target.release):
        lines = [f"label {key}={value}" for key, value in node.labels.items() if "kubernetes.io/" not in key]
        for taint in settings[node.name]["taints"]:
            lines.append(f"taint {'='.join(filter(None, [taint['key'], taint.get('value')]))}:{taint['effect']}")
        rows.append([node.name, f"{node.free_cpu}m, {node.free_memory}Mi", "\n".join(lines)])
    return rows
