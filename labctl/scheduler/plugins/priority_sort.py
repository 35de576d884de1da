"""Orders the queue: higher priority first, and then first come, first served."""

from labctl.scheduler.framework.interface import Plugin, QueueSort, Template


class PrioritySort(Plugin, QueueSort):
    def queue_sort(self, pod: Template) -> int:
        return -pod.priority
