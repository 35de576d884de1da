"""The terminal output of `labctl explain`: why a pod goes to one node, and why other nodes reject it."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import TYPE_CHECKING

import msgspec
from rich.cells import cell_len
from rich.console import Console, Group, RenderableType
from rich.padding import Padding
from rich.text import Text

from labctl.report.analysis import causes
from labctl.report.console import MARGIN, indented, table
from labctl.report.wording import counted, grouped, shared_domain, some

if TYPE_CHECKING:
    from labctl.analysis.explain.answers import Cure, PodAnswer
    from labctl.analysis.explain.explainer import Explainer
    from labctl.scheduler.framework.causes import Cause
    from labctl.scheduler.results import Explanation

IN_FULL = 10  # with more groups of identical pods than this, each group gets only a few lines
IN_BRIEF = 40
ROWS = 10
NARROWEST_REASON = 32


def show_all(out: Console, explainer: "Explainer") -> None:
    explainer.merge_replicas()
    brief, shown = len(explainer.groups) > IN_FULL, 0
    for (key, *identical), answer in islice(explainer.one_by_one(), IN_BRIEF):
        shown += 1 + len(identical)
        title = key + f" and {counted(len(identical), 'pod')} like it" * bool(identical)
        title += f" (as if taken off {answer.taken_off})" * bool(answer.taken_off)
        _show_verdict(out, title, answer, answer.waiting)
        for warning in answer.warnings:
            out.print(indented(f"Warning: {warning}"), style="yellow")
        if not brief:
            _show_nodes(out, answer)
        elif not answer.best:
            for limit in answer.limits[:2]:
                out.print(indented(causes.of_limit(limit), "    - "))
        _show_cures(out, answer, brief)
    asked = {key for keys in explainer.groups for key in keys} - explainer.not_modelled.keys()
    if len(asked) > shown:
        out.print(f"and {counted(len(asked) - shown, 'more pod')}")
    if not (explainer.groups or explainer.not_modelled):
        out.print("No pod is pending. To explain a running pod, add --pod NAME.")
    show_reasons(out, "bound to a node, but unable to start", explainer.stalled, "bold red")
    show_reasons(out, "with pods or claims that the API server refuses", explainer.not_created, "bold red")
    show_reasons(out, "not modelled", explainer.not_modelled, "bold yellow")
    if brief:
        out.print("\nFor a pod's filters and scores, add --pod NAME. For everything, -o json.", style="dim")
    out.print(f"Kubernetes {explainer.kube_version}.", style="dim")


def show(out: Console, title: str, explanation: "Explanation") -> None:
    _show_verdict(out, title, explanation)
    _show_nodes(out, explanation)


def show_short(out: Console, title: str, answer: "PodAnswer") -> None:
    """Print a compact explanation for a small cluster: a line for each cause, and only the message's first sentence."""
    if answer.scores:
        out.print(Group(*_scores(answer.scores, out.width)))
    elif plan := answer.preemption:
        names = {node: ", ".join(key.partition("/")[2] for key in keys) for node, keys in plan.candidates.items()}
        rows = [(node + " (chosen)" * (node == plan.node), pods) for node, pods in names.items()]
        out.print(table(["would fit on", "by evicting"], rows))
    else:
        _show_verdict(out, title, msgspec.structs.replace(answer, message=(answer.message or "").split(". ")[0]))
    for node, each in answer.rejected.items():
        out.print(indented("\n".join(map(causes.sentence, each.causes)), Text(f"    {node}: ", "bold")))


def show_reasons(out: Console, title: str, reasons: Mapping[str, str], style: str) -> None:
    """Print a heading with a count, and then the names grouped by their reason."""
    if groups := grouped(reasons):
        out.print(f"\n{len(reasons):,} {title}", style=style)
    for names, why in groups[:ROWS]:
        out.print(indented(f"{some(names)}: {why}", " - "))
    if hidden := sum(len(names) for names, _ in groups[ROWS:]):
        out.print(f" and {hidden:,} more", style="dim")


def show_pending(out: Console, messages: Mapping[str, str]) -> None:
    if groups := grouped(messages):
        out.print(f"\n{counted(len(messages), 'pod')} Pending", style="bold red")
    for keys, message in groups[:ROWS]:
        out.print(indented(some(keys), " - "))
        show_message(out, message)
    if hidden := sum(len(keys) for keys, _ in groups[ROWS:]):
        out.print(f" and {hidden:,} more, with other messages", style="dim")


def _show_nodes(out: Console, explanation: "Explanation") -> None:
    domain = shared_domain([*explanation.feasible, *explanation.rejected])
    if explanation.scores:
        scores = {node.removesuffix(domain): each for node, each in explanation.scores.items()}
        out.print("", Group(*_scores(scores, out.width)))
    if explanation.rejected:
        out.print("", Group(*_refusals(causes.by_rules(explanation.rejected, domain), out.width)))
    if (plan := explanation.preemption) and len(plan.candidates) > 1:
        ranked = sorted(plan.candidates, key=lambda node: (node != plan.node, node not in plan.tied))
        rows = [(node.removesuffix(domain), some(plan.candidates[node], 5)) for node in ranked[:ROWS]]
        out.print("", table(["would fit on", "by evicting"], rows))
        if len(ranked) > ROWS:
            out.print(f" and {counted(len(ranked) - ROWS, 'more node')}", style="dim")


def _show_cures(out: Console, answer: "PodAnswer", brief: bool) -> None:
    texts = [f"{', and '.join(cure.changes)}: then it {_fits_then(cure)}" for cure in answer.cures]
    if brief:
        for text in texts[:1]:
            out.print(indented(f"Fix: {text}"), style="green")
        return
    if texts:
        out.print(f"\n {'Any one of these' if len(texts) > 1 else 'This'} would place it:", style="bold green")
        out.print(Group(*(indented(text, "  - ") for text in texts)))
    elif answer.rejected and not answer.best and not answer.preemption:
        out.print("", indented("No change that labctl tries would place it.", " "), style="dim")
    out.print()


def _fits_then(cure: "Cure") -> str:
    return f"fits {cure.node}" + f" and {counted(cure.feasible - 1, 'other node')}" * (cure.feasible > 1)


def show_message(out: Console, message: str) -> None:
    """Print a scheduler message. In a pipe it is not wrapped, so that grep can find it."""
    out.print(indented(message) if out.is_terminal else f"    {message}", soft_wrap=not out.is_terminal)


def _show_verdict(out: Console, title: str, explanation: "Explanation", waiting: Sequence["Cause"] = ()) -> None:
    best, fit = explanation.best, len(explanation.feasible)
    fits = f"fits {fit:,} of {counted(fit + len(explanation.rejected), 'node')}"
    out.print(Text.assemble((title, "bold"), ": ", (fits, "green") if best and not waiting else ("Pending", "red")))
    if waiting:
        out.print(Group(*(indented(f"Waiting: {causes.sentence(cause)}") for cause in waiting)))
    elif best:
        out.print(indented(f"Best: {best[0]}{_ties(best)}"))
    else:
        show_message(out, explanation.message or "")
    if plan := explanation.preemption:
        action = f"evict {some(plan.victims, 5)} from" if plan.victims else "wait for the pods that are leaving"
        out.print(indented(f"Preemption would {action} {plan.node}{_ties(plan.tied)}"))


def _ties(nodes: list[str]) -> str:
    return f", tied with {counted(len(nodes) - 1, 'other node')}" if len(nodes) > 1 else ""


def _scores(scores: Mapping[str, Mapping[str, int]], width: int) -> Iterator[RenderableType]:
    """Yield the table of scores.

    Nodes with equal scores share a row, and a plugin that gives every node the same score gets no column.
    """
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
        yield Padding(Text(f"Same on every node: {', '.join(level)}", "dim"), (0, 1), expand=False)


def _refusals(groups: list[tuple[list[str], str]], width: int) -> Iterator[RenderableType]:
    if _fits([[_column(nodes), "x" * NARROWEST_REASON] for nodes, _ in groups[:ROWS]], width):
        refusals = table(["refused", "why"], [(_column(nodes), why) for nodes, why in groups[:ROWS]])
        refusals.columns[0].no_wrap = True
        refusals.leading = 1
        yield refusals
    else:
        for nodes, why in groups[:ROWS]:
            yield from (indented(f"{some(nodes)}: refused", " - "), indented(why))
    if hidden := sum(len(nodes) for nodes, _ in groups[ROWS:]):
        yield Text(f" and {counted(hidden, 'more node')}, for other reasons", "dim")


def _column(nodes: list[str]) -> str:
    return some(nodes, 2, ",\n")


def _fits(rows: list[list[str]], width: int) -> bool:
    widths = (max(cell_len(line) for cell in column for line in cell.split("\n")) for column in zip(*rows, strict=True))
    return sum(each + MARGIN for each in widths) <= width + 1
