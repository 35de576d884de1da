"""The sentences that say how far `simulate --drain --rolling` got."""

from collections.abc import Iterator

from labctl.analysis.rolling import RollingDrain
from labctl.report.wording import counted, some


def stopped(rolling: RollingDrain) -> str:
    """Return the start of a sentence on a rolling drain that has stopped."""
    total = len(rolling.drained) + 1 + len(rolling.not_reached)
    return (
        f"The rolling drain stops at {rolling.stopped_at}, after {len(rolling.drained):,} of {counted(total, 'node')}"
    )


def progress(rolling: RollingDrain) -> Iterator[str]:
    if rolling.drained:
        yield f"Drained and uncordoned in turn: {some(rolling.drained)}."
    if rolling.not_reached:
        yield f"Not reached: {some(rolling.not_reached)}."
    if waiting := [f"{name} for {node}" for node, names in rolling.waiting.items() for name in names]:
        yield f"Pods stay Pending until their node is uncordoned: {some(waiting, 2)}."
