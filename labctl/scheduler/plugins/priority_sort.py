"""PrioritySort orders the queue by priority, highest first. Pods of equal priority keep their order of arrival."""

from labctl.scheduler.framework.interface import Plugin, QueueSort, Template


class PrioritySort(Plugin, QueueSort):
    def queue_sort(self, pod: Template) -> int:
        return -pod.priority
