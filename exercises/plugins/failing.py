"""Two plugins for exercise 019: one records calls to Reserve and Unreserve, and the other fails on purpose."""

from labctl.plugin import NodeInfo, PodInfo, Status, Wait, error


class Ledger:
    """Records each pod's Reserve and Unreserve calls. A real plugin, such as VolumeBinding, would hold resources."""

    def __init__(self) -> None:
        self.calls: dict[str, list[str]] = {}

    def reserve(self, pod: PodInfo, node: str) -> None:
        self.calls.setdefault(pod.name, []).append("Reserve")

    def unreserve(self, pod: PodInfo, node: str) -> None:
        self.calls.setdefault(pod.name, []).append("Unreserve")


class Saboteur:
    """Fails a pod's first attempt at the extension point that its label names. At Permit, it waits until timeout."""

    def __init__(self) -> None:
        self.failed: set[str] = set()

    def filter_node(self, pod: PodInfo, node: NodeInfo) -> Status | None:
        return self._fail_once(pod, "Filter")

    def reserve(self, pod: PodInfo, node: str) -> Status | None:
        return self._fail_once(pod, "Reserve")

    def permit(self, pod: PodInfo, node: str) -> Wait | None:
        return Wait(seconds=3) if pod.labels.get("lesson/fail-at") == "Permit" else None

    def pre_bind(self, pod: PodInfo, node: str) -> Status | None:
        return self._fail_once(pod, "PreBind")

    def _fail_once(self, pod: PodInfo, point: str) -> Status | None:
        if pod.labels.get("lesson/fail-at") != point or pod.name in self.failed:
            return None
        self.failed.add(pod.name)
        return error("the database is down")
