"""Orders the queue: higher priority first, and then first come, first served."""

from labctl.scheduler.framework.interface import Template


class PrioritySort:
    def queue_sort(self, pod: Template) -> int:
        return -pod.priority
