"""Turns changes of nodes and pods into queue events, and decides whether a node's change should requeue a pod."""

import numpy as np

from labctl.kube.objects.nodes import Node
from labctl.kube.objects.pods import Pod
from labctl.kube.versions.releases import Release
from labctl.scheduler.cache.view import WhatIf
from labctl.scheduler.cycle.cached_results import refusing
from labctl.scheduler.cycle.pipeline import Pipeline
from labctl.scheduler.framework.interface import Event, View

NOTHING = Event(0)
# A new node starts with the not-ready taint. So kube-scheduler requeues a pod on every taint change if a plugin that
# rejected the pod registers for new nodes but not for taints.
_ARRIVAL = Event.NODE_ADDED | Event.NODE_TAINT


def of_node(old: Node | None, new: Node | None) -> Event:
    """Return the events for a change of a node. `old` is None for a new node, and `new` is None for a deleted node."""
    if old is None or new is None:
        return Event.NODE_ADDED if new else Event.NODE_DELETED
    return (
        (Event.NODE_LABEL if old.labels != new.labels else NOTHING)
        | (Event.NODE_TAINT if (old.taints, old.unschedulable) != (new.taints, new.unschedulable) else NOTHING)
        | (Event.NODE_ALLOCATABLE if old.allocatable != new.allocatable else NOTHING)
        | (Event.NODE_ANNOTATION if old.annotations != new.annotations else NOTHING)
        | (Event.NODE_FEATURES if old.features != new.features else NOTHING)
    )


def of_pod(old: Pod | None, new: Pod | None) -> list[Event]:
    """Return the events for a change of a pod, except POD_ADDED, which `Queue.note_placed` records with the labels."""
    was, now = old.node if old else "", new.node if new else ""
    if old and new and was and was == now:
        shrunk = any(
            new.template.demand.requests.get(name, 0) < size for name, size in old.template.demand.requests.items()
        )
        relabelled = old.template.labels != new.template.labels
        return [Event.POD_LABEL] * relabelled + [Event.POD_DELETED] * shrunk
    freed_capacity = was or (old and old.nominated and old.nominated != (now or (new.nominated if new else "")))
    return [Event.POD_DELETED] if freed_capacity else []


def node_may_help(pipeline: Pipeline, refusers: dict[str, Event], node: str, event: Event, release: Release) -> bool:
    """Whether this change of a node should requeue an unschedulable pod, as kube-scheduler's queueing hints decide.

    `refusers` maps each plugin that rejected the pod to the events for which that plugin registers.
    """
    table, local, stages = pipeline.everywhere.table, pipeline.cached.plugins, pipeline.stages
    listeners = [name for name, events in refusers.items() if event & events]
    if node not in table.rows or not refusers:
        return bool(listeners) or not refusers
    row = np.array([table.rows[node]])
    if not release.queueing_hints:
        # Before queueing hints, plugins such as NodeResourcesFit registered for every node update, but a pod was
        # requeued only if it now passed their filters on that node.
        interested = listeners or any(name in local for name in refusers)
        filters = stages.static_filters + stages.local_filters
        return bool(interested) and not refusing(local, filters, pipeline.pod, View(table, row))[0]
    if Event.NODE_TAINT in event and any(events & _ARRIVAL == Event.NODE_ADDED for events in refusers.values()):
        return True
    numbers = np.array([[table.numbers[pod.template] for pod in table.pods[row[0]].values()]], np.int64)
    emptied = WhatIf(table, row, numbers, -np.sign(numbers))
    return any(name not in local or not refusing(local, (name,), pipeline.pod, emptied)[0] for name in listeners)
