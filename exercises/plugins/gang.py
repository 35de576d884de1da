"""A plugin for exercise 018: the pods of a gang are bound together, or not at all."""

from labctl.plugin import PodInfo, Wait


class Gang:
    """Reserve counts the members that have a node. Permit holds each of them until all are counted."""

    def __init__(self) -> None:
        self.placed: set[str] = set()

    def reserve(self, pod: PodInfo, node: str) -> None:
        self.placed.add(pod.name)

    def unreserve(self, pod: PodInfo, node: str) -> None:
        self.placed.discard(pod.name)

    def permit(self, pod: PodInfo, node: str) -> Wait | None:
        members = pod.labels.get("lesson/gang", pod.name).split(".")
        return None if self.placed.issuperset(members) else Wait(seconds=900)
