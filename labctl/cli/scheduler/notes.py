"""The note that `plan` and `apply` print when percentageOfNodesToScore is valid but has no effect on this cluster."""

from collections.abc import Iterable
from contextlib import suppress

from labctl.common.errors import TargetError
from labctl.scheduler.cycle.sampling import why_idle
from labctl.surgery.editing.change import Plan
from labctl.targets.base import Target


def on_plans(plans: Iterable[Plan], target: Target | None) -> list[str]:
    if not any(plan.config and any(plan.config.percentages) for plan in plans):
        return []
    nodes = None
    with suppress(TargetError):  # A plan needs no API.
        nodes = len(target.api.list("Node")) if target else None
    return list(filter(None, [why_idle(nodes)]))
