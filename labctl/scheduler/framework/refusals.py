"""Combines the filters' refusals, and formats them as the message of a FailedScheduling event."""

from collections import Counter
from collections.abc import Iterable, Mapping

import numpy as np

from labctl.kube.encoding.gotext import duration
from labctl.scheduler.framework.interface import Code, Mask, Refusal, Rejected, Status


def refused(refusals: Iterable[Refusal], size: int) -> Mask:
    """Return the mask of the nodes that any of the refusals includes."""
    result = np.zeros(size, np.bool_)
    for refusal in refusals:
        result |= refusal.nodes
    return result


def within(refusals: Iterable[Refusal], nodes: Mask) -> list[Refusal]:
    """Return the refusals, limited to these nodes."""
    return [Refusal(plugin, mask & nodes, status) for plugin, mask, status in refusals]


def reported(refusals: Iterable[Refusal], size: int, *, first_only: bool) -> list[Refusal]:
    """Return the refusals that include at least one node.

    With `first_only`, each node is reported only under the first plugin that rejected it.
    """
    result: list[Refusal] = []
    plugin, open_to_it, untouched = "", np.ones(size, np.bool_), np.ones(size, np.bool_)
    for refusal in refusals:
        if first_only and refusal.plugin != plugin:
            plugin, open_to_it = refusal.plugin, untouched
        if np.count_nonzero(nodes := refusal.nodes & open_to_it):
            result.append(Refusal(refusal.plugin, nodes, refusal.status))
            untouched = untouched & ~nodes
    return result


def reasons(refusals: Iterable[Refusal]) -> Counter[str]:
    """Count the rejected nodes for each reason."""
    counts: Counter[str] = Counter()
    for refusal in refusals:
        for reason in refusal.status.reasons:
            counts[reason] += int(np.count_nonzero(refusal.nodes))
    return counts


def none_available(nodes: int, counts: Mapping[str, int]) -> str:
    """Format "0/N nodes are available: ...". As in kube-scheduler, the reasons sort as text, so 10 comes before 2."""
    parts = sorted(f"{count} {reason}" for reason, count in counts.items() if count)
    return f"0/{nodes} nodes are available:" + (f" {', '.join(parts)}." if parts else "")


def filter_error(refusal: Refusal) -> str:
    """Return kube-scheduler's message for a refusal whose status is an error."""
    return f'running "{refusal.plugin}" filter plugin: {", ".join(refusal.status.reasons)}'


def rejected_at(point: str, plugin: str, status: Status) -> Rejected:
    """Turn a status from a Reserve, Permit or PreBind plugin into a rejection with kube-scheduler's message."""
    said = ", ".join(status.reasons)
    if status.code is Code.ERROR:
        return Rejected(plugin, f'running {point} plugin "{plugin}": {said}', error=True)
    # At Reserve and Permit, kube-scheduler writes the message as if the chosen node were the only node.
    message = said if point == "PreBind" else none_available(1, dict.fromkeys(status.reasons, 1))
    return Rejected(plugin, message, error=False)


def timed_out(plugin: str, seconds: float) -> Rejected:
    """Return the rejection for a pod whose wait at this Permit plugin has timed out."""
    reason = f"rejected due to timeout after waiting {duration(f'{seconds:.3f}s')} at plugin {plugin}"
    return Rejected(plugin, none_available(1, {reason: 1}), error=False)
