"""Formats a puzzle's cluster as kubectl would show it, leaving out the columns and fields that it does not use."""

from collections.abc import Iterator, Mapping, Sequence

from labctl.course.drill.scene import DISK, TAINT, Scene, ScenePod, cpu_text, memory_text, requests

PROMPT = "$ "
NONE = "<none>"


def lines(scene: Scene) -> list[str]:
    nodes = [
        {
            "NAME": node.name,
            "STATUS": "Ready" + ",SchedulingDisabled" * node.cordoned,
            "CPU": cpu_text(node.cpu),
            "MEMORY": memory_text(node.memory),
            "GPUS": f"{node.gpus} {node.gpu_model}" if node.gpus else "",
            "LABELS": node.disk and f"{DISK}={node.disk}",
            "TAINTS": node.taint and f"{TAINT}={node.taint}:{node.effect}",
        }
        for node in scene.nodes
    ]
    pods = [
        {
            "NAME": pod.name,
            "NODE": pod.node,
            "CPU-REQUEST": cpu_text(pod.cpu),
            "MEMORY-REQUEST": memory_text(pod.memory) if pod.memory else "",
            "GPUS-CLAIMED": str(pod.gpus or ""),
            "PRIORITY": str(pod.priority) if scene.pod.priority else "",
            "HOST-PORT": str(pod.port or ""),
            "LABELS": f"app={pod.app}" if scene.pod.avoids or any(each.protected for each in scene.running) else "",
        }
        for pod in sorted(scene.running, key=lambda pod: (pod.node, pod.name))
    ]
    budgets = [
        {"NAME": pod.app, "SELECTOR": f"app={pod.app}", "ALLOWED DISRUPTIONS": "0"}
        for pod in scene.running
        if pod.protected
    ]
    kind = "pod" if scene.replicas == 1 else "deployment"
    return [
        *_table("nodes", nodes),
        *_table("pods", pods),
        *_table("pdb", budgets),
        f"{PROMPT}kubectl describe {kind} {scene.pod.name}",
        *(f"{name + ':':<17}{value}" for name, value in _fields(scene.pod, scene.replicas).items() if value),
    ]


def _table(resource: str, rows: Sequence[Mapping[str, str]]) -> Iterator[str]:
    if not rows:
        return
    columns = [[name, *(row[name] or NONE for row in rows)] for name in rows[0] if any(row[name] for row in rows)]
    padded = [[cell.ljust(max(map(len, column))) for cell in column] for column in columns]
    yield f"{PROMPT}kubectl get {resource} -o custom-columns=..."
    yield from ("  ".join(row).rstrip() for row in zip(*padded, strict=True))


def _fields(pod: ScenePod, replicas: int) -> dict[str, object]:
    wanted = ", ".join(f"{name}: {amount}" for name, amount in requests(pod.cpu, pod.memory).items())
    restart = ", restartPolicy: Always" * pod.sidecar
    return {
        "Replicas": replicas > 1 and f"{replicas} desired, each with the label app={pod.app}",
        "Priority": pod.priority,
        "Requests": wanted,
        "Limits": pod.cpu_limit and f"cpu: {cpu_text(pod.cpu_limit)}",
        "Init Container": pod.init_cpu and f"requests cpu: {cpu_text(pod.init_cpu)}{restart}",
        "Resource Claim": pod.gpus and f"one for each pod. GPUs: {pod.gpus}, model: {pod.gpu_model or 'any'}",
        "Host Port": pod.port,
        "Node-Selectors": pod.selects and f"{DISK}={pod.selects}",
        "Node Affinity": pod.prefers and f"preferred, weight 1: {DISK} in ({pod.prefers})",
        "Tolerations": pod.tolerates and f"{TAINT}={pod.tolerates}:NoSchedule",
        "Anti-Affinity": pod.avoids and f"required: no pod with app={pod.avoids} on the same node",
        "Topology Spread": pod.max_skew and f"app={pod.app} over nodes, maxSkew {pod.max_skew}, DoNotSchedule",
    }
