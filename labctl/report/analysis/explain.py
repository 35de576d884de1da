"""Why this node, and why not that one."""

import re
import sys
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

import msgspec
from rich.cells import cell_len
from rich.console import Console, Group, RenderableType
from rich.padding import Padding
from rich.text import Text

from labctl.progress import Progress
from labctl.report.bars import MARGIN
from labctl.report.console import indented, table
from labctl.report.wording import counted, shared_domain, some

if TYPE_CHECKING:
    from labctl.analysis.explain import Explainer
    from labctl.scheduler.results import Explanation

IN_FULL = 10  # with more unlike pods than this, each gets only its verdict
IN_BRIEF = 40
ROWS = 10
NARROWEST_REASON = 32


def show_all(out: Console, explainer: "Explainer") -> None:
    groups = explainer.groups()
    for key, *alike in groups[:IN_BRIEF]:
        explanation, pod = explainer.explain(key), explainer.cluster.pods[key]
        title = key + f" and {counted(len(alike), 'pod')} like it" * bool(alike)
        if pod.node:
            title += f" (as if taken off {pod.node})"
        if len(groups) > IN_FULL:
            _show_verdict(out, title, explanation)
        else:
            show(out, title, explanation, explainer.clues(key, explanation))
            out.print()
    if hidden := sum(map(len, groups[IN_BRIEF:])):
        out.print(f"and {counted(hidden, 'more pod')}")
    if len(groups) > IN_FULL:
        out.print("\nFor a pod's filters and scores, add --pod NAME. For everything, -o json.", style="dim")


def print_all(explainer: "Explainer", progress: Progress) -> None:
    """As JSON, one pod at a time: the whole has an entry for each pair of pod and node."""
    write, separator = sys.stdout.buffer.write, b"\n"
    write(b'{"pods": {')
    with progress.counting("explaining pods", len(explainer.keys)) as advance:
        for group in explainer.groups():
            answer = msgspec.json.encode(explainer.explain(group[0]))
            for key in group:
                write(b"%s  %s: %s" % (separator, msgspec.json.encode(key), answer))
                separator = b",\n"
                advance(1)
    write(b"\n}}\n")
    sys.stdout.flush()


def show(out: Console, title: str, explanation: "Explanation", clues: Mapping[str, str] | None = None) -> None:
    _show_verdict(out, title, explanation)
    domain = shared_domain([*explanation.feasible, *explanation.rejected])
    if explanation.scores:
        scores = {node.removesuffix(domain): each for node, each in explanation.scores.items()}
        out.print("", Group(*_scores(scores, out.width)))
    if explanation.rejected:
        out.print("", Group(*_refusals(explanation, clues or {}, domain, out.width)))


def show_message(out: Console, message: str) -> None:
    """Piped, the scheduler's words stay on one line, so that they can be searched for."""
    out.print(indented(message) if out.is_terminal else f"    {message}", soft_wrap=not out.is_terminal)


def _show_verdict(out: Console, title: str, explanation: "Explanation") -> None:
    best, fit = explanation.best, len(explanation.feasible)
    fits = f"fits {fit:,} of {counted(fit + len(explanation.rejected), 'node')}"
    out.print(Text.assemble((title, "bold"), ": ", (fits, "green") if best else ("Pending", "red")))
    if best:
        out.print(indented(f"Best: {best[0]}{_ties(best)}"))
    else:
        show_message(out, explanation.message or "")
    if plan := explanation.preemption:
        action = f"evict {some(plan.victims, 5)} from" if plan.victims else "wait for the pods that are leaving"
        out.print(indented(f"Preemption would {action} {plan.node}{_ties(plan.tied)}"))


def _ties(nodes: list[str]) -> str:
    return f", tied with {counted(len(nodes) - 1, 'other node')}" if len(nodes) > 1 else ""


def _scores(scores: Mapping[str, Mapping[str, int]], width: int) -> Iterator[RenderableType]:
    """Nodes of equal scores share a row, and a plugin that scores all nodes alike gets no column."""
    same: dict[tuple[int, ...], list[str]] = defaultdict(list)
    for node, row in scores.items():
        same[tuple(row.values())].append(node)
    ranked = [same[row] for row in sorted(same, key=sum, reverse=True)]
    top = scores[ranked[0][0]]
    deciding = [plugin for plugin, column in zip(top, zip(*same, strict=True), strict=True) if len(set(column)) > 1]
    rows = [(nodes, scores[nodes[0]]) for nodes in ranked[:ROWS]]
    cells = [[_column(nodes), str(sum(row.values())), *(str(row[name]) for name in deciding)] for nodes, row in rows]
    for headings in (deciding, [re.sub(r"(?<=[a-z])(?=[A-Z])", "\n", plugin) for plugin in deciding]):
        if _fits([["fits", "total", *headings], *cells], width):
            yield table(["fits", "total", *headings], cells)
            break
    else:
        for nodes, row in rows:
            yield indented(f"{some(nodes)}: total {sum(row.values())}", " + ")
            yield from (indented(f"{row[plugin]:>4} {plugin}") for plugin in deciding)
    if hidden := sum(map(len, ranked[ROWS:])):
        yield Text(f" and {counted(hidden, 'more node')}, none with a higher total", "dim")
    if level := [f"{plugin} {score}" for plugin, score in top.items() if plugin not in deciding]:
        yield Padding(Text(f"In every total: {', '.join(level)}", "dim"), (0, 1), expand=False)


def _refusals(
    explanation: "Explanation", clues: Mapping[str, str], domain: str, width: int
) -> Iterator[RenderableType]:
    same: dict[str, list[str]] = defaultdict(list)
    for node, each in explanation.rejected.items():
        why = f"{each.plugin} ({each.code})\n{', '.join(each.reasons)}\n{clues.get(node, '')}"
        same[why.strip()].append(node.removesuffix(domain))
    ranked = sorted(same.items(), key=lambda item: -len(item[1]))
    if _fits([[_column(nodes), "x" * NARROWEST_REASON] for _, nodes in ranked[:ROWS]], width):
        refusals = table(["refused", "why"], [(_column(nodes), why) for why, nodes in ranked[:ROWS]])
        refusals.columns[0].no_wrap = True
        refusals.leading = 1
        yield refusals
    else:
        for why, nodes in ranked[:ROWS]:
            yield from (indented(f"{some(nodes)}: refused", " - "), indented(why))
    if hidden := sum(len(nodes) for _, nodes in ranked[ROWS:]):
        yield Text(f" and {counted(hidden, 'more node')}, for other reasons", "dim")


def _column(nodes: list[str]) -> str:
    return some(nodes, 2, ",\n")


def _fits(rows: list[list[str]], width: int) -> bool:
    widths = (max(cell_len(line) for cell in column for line in cell.split("\n")) for column in zip(*rows, strict=True))
    return sum(each + MARGIN for each in widths) <= width + 1
