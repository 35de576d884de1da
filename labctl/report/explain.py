"""Why this node, and why not that one."""

import re
import sys
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

import msgspec
from rich.cells import cell_len
from rich.console import Console, RenderableType
from rich.text import Text

from labctl.progress import Progress
from labctl.report.console import indented, table
from labctl.report.wording import counted, some

if TYPE_CHECKING:
    from labctl.analysis.explain import Explainer
    from labctl.scheduler.results import Explanation

IN_FULL = 10  # with more unlike pods than this, each gets only its verdict
IN_BRIEF = 40
ROWS = 10


def show_all(out: Console, explainer: "Explainer") -> None:
    groups = explainer.groups()
    for key, *alike in groups[:IN_BRIEF]:
        explanation, pod = explainer.explain(key), explainer.cluster.pods[key]
        title = key + f" and {counted(len(alike), 'pod')} like it" * bool(alike)
        if pod.node:
            title += f" (on {pod.node} now, judged as if new)"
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
    if explanation.scores:
        out.print()
        out.print(*_scores(explanation, out.width))
    if explanation.rejected:
        out.print()
        _show_refusals(out, explanation, clues or {})


def _show_verdict(out: Console, title: str, explanation: "Explanation") -> None:
    best, fit = explanation.best, len(explanation.feasible)
    if best:
        where = best[0] if len(best) == 1 else f"a tie of {some(best)}"
        verdict = f"fits {fit:,} of {counted(fit + len(explanation.rejected), 'node')}. Best: {where}"
        out.print(Text.assemble((title, "bold"), ": ", (verdict, "green")))
        return
    out.print(Text.assemble((title, "bold"), ": ", ("Pending", "red")))
    out.print(indented(explanation.message or ""))
    if plan := explanation.preemption:
        others = [node for node in plan.tied if node != plan.node]
        action = f"evict {some(plan.victims, 5)} from" if plan.victims else "wait for the pods that are leaving"
        out.print(indented(f"It would {action} {plan.node}{f' (tied with {some(others)})' * bool(others)}."))


def _scores(explanation: "Explanation", width: int) -> Iterator[RenderableType]:
    """Nodes of equal scores share a row, and a plugin that scores all nodes alike gets no column."""
    same: dict[tuple[int, ...], list[str]] = defaultdict(list)
    for node, scores in explanation.scores.items():
        same[tuple(scores.values())].append(node)
    ranked = sorted(same.values(), key=lambda nodes: -sum(explanation.scores[nodes[0]].values()))
    top = explanation.scores[ranked[0][0]]
    deciding = [plugin for plugin, column in zip(top, zip(*same, strict=True), strict=True) if len(set(column)) > 1]
    rows = [(some(nodes, 2), explanation.scores[nodes[0]]) for nodes in ranked[:ROWS]]
    room = width - max(cell_len(node) + 1 for nodes in ranked[:ROWS] for node in nodes[:3]) - len(" total   ")
    for headings in (deciding, [re.sub(r"(?<=[a-z])(?=[A-Z])", "\n", plugin) for plugin in deciding]):
        if sum(max(map(len, heading.split("\n"))) + 3 for heading in headings) < room:
            cells = ([nodes, str(sum(row.values())), *(str(row[name]) for name in deciding)] for nodes, row in rows)
            yield table(["fits", "total", *headings], cells)
            break
    else:
        for nodes, row in rows:
            yield indented(f"{nodes}: total {sum(row.values())}", "+")
            yield from (indented(f"{row[plugin]:>4} {plugin}") for plugin in deciding)
    if hidden := sum(map(len, ranked[ROWS:])):
        yield Text(f" and {counted(hidden, 'more node')}, none with a higher total", "dim")
    if level := [f"{plugin} {score}" for plugin, score in top.items() if plugin not in deciding]:
        yield indented(f"on each: {', '.join(level)}", "=")


def _show_refusals(out: Console, explanation: "Explanation", clues: Mapping[str, str]) -> None:
    same: dict[tuple[str, str, str, str], list[str]] = defaultdict(list)
    for node, each in explanation.rejected.items():
        same[each.plugin, each.code, ", ".join(each.reasons), clues.get(node, "")].append(node)
    ranked = sorted(same.items(), key=lambda item: -len(item[1]))
    rows = [
        (some(nodes, 2), Text.assemble(plugin, "\n", (code, "dim")), Text(f"{reasons}\n{clue}".strip()))
        for (plugin, code, reasons, clue), nodes in ranked[:ROWS]
    ]
    out.print(table(["refused", "by", "why"], rows))
    if hidden := sum(len(nodes) for _, nodes in ranked[ROWS:]):
        out.print(f" and {counted(hidden, 'more node')}, for other reasons", style="dim")
