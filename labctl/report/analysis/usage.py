"""Terminal tables with bars that show how much of the nodes' allocatable resources pods request."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from labctl.analysis.usage import Share, Usage
from labctl.report.bars import FULLEST, ROWS
from labctl.report.console import MARGIN, table
from labctl.report.wording import counted, shared_domain

BARS = (10, 8, 5)  # bar lengths to try; a shorter one is used if the columns then need fewer tables
BYTES = ("memory", "ephemeral-storage", "hugepages-")


class Column(NamedTuple):
    """One column of a usage table: one resource in one state of the cluster."""

    heading: str
    resource: str
    after: Usage
    before: Usage | None = None  # if given, the growth since this state is drawn in another colour


def resources(states: Iterable[Usage]) -> list[str]:
    """Return the names of all resources in these states, in the order in which they are shown."""
    others = {name for each in states for name in (*each.total.allocatable, *each.total.requested)}
    return ["cpu", "memory", *sorted(others - {"cpu", "memory", "pods"}), "pods"]


def fraction(share: Share, resource: str) -> float:
    """Return requested divided by allocatable. It can exceed 1 if pods were bound without the scheduler."""
    requested, allocatable = share.requested.get(resource, 0), share.allocatable.get(resource, 0)
    return requested / allocatable if allocatable else float(requested > 0)


def amounts(share: Share, resource: str) -> str:
    """Format requested and allocatable, such as `1.5/4` or `3.2/8Gi`. Return an empty string if both are zero."""
    pair = share.requested.get(resource, 0), share.allocatable.get(resource, 0)
    unit, suffix = (1000 if resource == "cpu" else 1), ""
    if resource.startswith(BYTES):
        unit, suffix = (2**40, "Ti") if pair[1] >= 2**43 else (2**30, "Gi")
    return "/".join(_short(amount / unit) for amount in pair) + suffix if any(pair) else ""


def titled(word: str, name: str) -> str:
    """Return a label such as "zone a". The word is not added if the name already starts with it."""
    return name if name.startswith(word) else f"{word} {name}"


def _short(number: float) -> str:
    return f"{number:.3g}" if 0.01 <= number < 100 else f"{number:,.0f}"


def show_change(out: Console, before: Usage, after: Usage) -> None:
    if before.nodes or after.nodes:
        _show(out, [Column(name, name, after, before) for name in resources([before, after])], [before, after])
    if any(_grew(share, before.nodes.get(name)) for name, share in after.nodes.items()):
        out.print(f" In a bar, {_blocks(out)[1]} is what was added.", style="dim")


def _grew(after: Share, before: Share | None) -> bool:
    return before is not None and any(
        amount > before.requested.get(name, 0) for name, amount in after.requested.items()
    )


def show_sides(out: Console, sides: Mapping[str, Usage]) -> None:
    """Print a table for each requested resource except pods, with a column for each config that is compared."""
    for name in resources(sides.values())[:-1]:
        if any(each.total.requested.get(name) for each in sides.values()):
            _show(out, [Column(side, name, each) for side, each in sides.items()], list(sides.values()), name)


def _show(out: Console, columns: Sequence[Column], states: Sequence[Usage], heading: str = "requested") -> None:
    names = list(dict.fromkeys(name for each in states for name in each.nodes))
    shown, domain = names if len(names) <= ROWS else _fullest(columns, names), shared_domain(names)
    rows = [("nodes", name, name.removesuffix(domain)) for name in shown]
    for part, word, wanted in (("zones", "zone", True), ("pools", "pool", len(names) > ROWS)):
        groups = sorted({name for each in states for name in getattr(each, part)})
        rows += [(part, name, titled(word, name)) for name in groups if wanted and 1 < len(groups) <= ROWS]
    rows += [("total", "", "all nodes")] * (len(names) > 1)
    labels = [Text(label, "" if part == "nodes" else "bold") for part, _, label in rows]
    available, places = (
        out.width - max(map(cell_len, [heading, *(row[2] for row in rows)])) - 2,
        [row[:2] for row in rows],
    )
    layouts = (
        list(_split_to_fit([(each.heading, _cells(each, places, _blocks(out), bar)) for each in columns], available))
        for bar in BARS
    )
    for some in min(layouts, key=len):
        out.print(
            "", table([heading, *(name for name, _ in some)], zip(labels, *(each for _, each in some), strict=True))
        )
    if len(shown) < len(names):
        out.print(f" Only the fullest of {counted(len(names), 'node')} are shown.", style="dim")


def _blocks(out: Console) -> str:
    return "#+." if out.options.ascii_only else "█▓░"


def _fullest(columns: Sequence[Column], names: list[str]) -> list[str]:
    def fullness(name: str) -> float:
        return sum(fraction(each.after.nodes[name], each.resource) for each in columns if name in each.after.nodes)

    return sorted(sorted(names, key=fullness, reverse=True)[:FULLEST])


def _cells(column: Column, rows: list[tuple[str, str]], blocks: str, bar: int) -> list[Text]:
    def shares(state: Usage | None) -> list[Share | None]:
        if state is None:
            return [None] * len(rows)
        return [state.total if part == "total" else getattr(state, part).get(name) for part, name in rows]

    resource, after = column.resource, shares(column.after)
    figures = [amounts(share, resource) if share else "lost" for share in after]
    cells = []
    for figure, now, earlier in zip(figures, after, shares(column.before), strict=True):
        cell = Text(figure.rjust(max(map(len, figures))))
        if now and figure:
            full = _length(now, resource, bar)
            old = min(_length(earlier, resource, bar), full) if earlier else full
            colour = "red" if fraction(now, resource) > 1 else "cyan"
            parts = (blocks[0] * old, colour), (blocks[1] * (full - old), "magenta"), (blocks[2] * (bar - full), "dim")
            cell = Text.assemble(cell, " ", *parts)
        cells.append(cell)
    return cells


def _length(share: Share, resource: str, bar: int) -> int:
    """Return the filled length of a bar. Only zero rounds to an empty bar, and only 100% or more to a full one."""
    part = fraction(share, resource)
    return bar if part >= 1 else min(max(round(part * bar), part > 0), bar - 1)


def _split_to_fit(columns: list[tuple[str, list[Text]]], available: int) -> Iterator[list[tuple[str, list[Text]]]]:
    """Split the columns into groups that each fit the given width."""
    turn: list[tuple[str, list[Text]]] = []
    used = 0
    for heading, cells in columns:
        width = max(cell_len(heading), *map(len, cells)) + MARGIN
        if turn and used + width > available:
            yield turn
            turn, used = [], 0
        turn.append((heading, cells))
        used += width
    yield turn
