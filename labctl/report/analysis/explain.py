"""The terminal output of `labctl explain`: why a pod goes to one node, and why other nodes reject it."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import TYPE_CHECKING

from rich.cells import cell_len
from rich.console import Console, Group, RenderableType
from rich.padding import Padding
from rich.text import Text

from labctl.report.analysis import causes, remedies
from labctl.report.analysis.plain import plain
from labctl.report.console import MARGIN, indented, table
from labctl.report.wording import counted, grouped, joined, shared_domain, some

if TYPE_CHECKING:
    from labctl.analysis.explain.answers import Cure, FailedRule, PodAnswer
    from labctl.analysis.explain.explainer import Explainer
    from labctl.scheduler.framework.causes import Cause
    from labctl.scheduler.results import Explanation, Rejection

Answered = tuple[list[str], "PodAnswer"]  # some pods, and the answer that they share

IN_FULL = 3  # with more groups of pods than this, each group gets only a few lines
IN_BRIEF = 5  # beyond this many groups, pods are only named
RULES = 5
MOST_GROUPS = 40
ROWS = 10
NARROWEST_REASON = 32


def show_all(out: Console, explainer: "Explainer", *, verbose: bool = False) -> None:
    explainer.merge_replicas()
    groups = _alike(islice(explainer.one_by_one(), MOST_GROUPS))
    asked = {key for keys in explainer.groups for key in keys} - explainer.not_modelled.keys()
    left = len(asked) - sum(len(keys) for keys, _ in groups)
    if headline := _headline(explainer, groups, left):
        out.print(indented(headline, ""), style="bold")
    show_reasons(out, "bound to a node, but unable to start", explainer.stalled, "bold red")
    show_reasons(out, "with pods or claims that the API server refuses", explainer.not_created, "bold red")
    for cures in {repr(each): each for each in explainer.cures.values()}.values():
        remedies.show(out, cures, None if verbose else 1)
    shown = groups if verbose else groups[:IN_BRIEF]
    for keys, answer in shown:
        if headline:
            out.print()
        _show_answer(out, keys, answer, verbose=verbose, brief=len(groups) > IN_FULL and not verbose)
    rest = {key: _in_a_line(answer) for keys, answer in groups[len(shown) :] for key in keys}
    show_reasons(out, "more, each explained by --pod NAME", rest, "bold")
    show_reasons(out, "not modelled", explainer.not_modelled, "bold yellow", explainer.reasons)
    said = {reason for _, answer in shown for reason in answer.reasons}
    unsaid = {key: each for key, each in explainer.reasons.items() if not said.issuperset(each)}
    others = {key: " ".join(each) for key, each in unsaid.items() if key not in explainer.not_modelled}
    show_reasons(out, "running, but waiting for something", others, "bold yellow")
    if cut_off := explainer.cures_cut_off():
        out.print("", indented(remedies.cut_off(cut_off), ""), style="yellow")
    hint = " For tables and raw messages, add --verbose." * bool(groups and not verbose)
    out.print(f"\nKubernetes {explainer.kube_version}.{hint}", style="dim")


def _alike(answers: Iterable[Answered]) -> list[Answered]:
    """Merge the pods that fit no node for the same causes and have the same cures. Those that fit come last."""
    same: dict[object, Answered] = {}
    for keys, answer in answers:
        shown = answer.message, answer.limits, answer.cures, answer.warnings, answer.reasons, answer.taken_off
        same.setdefault(keys[0] if answer.best or answer.preemption else repr(shown), ([], answer))[0].extend(keys)
    return sorted(same.values(), key=lambda group: (_fits_now(group[1]), -len(group[0])))


def _fits_now(answer: "PodAnswer") -> bool:
    return bool(answer.best and not answer.waiting)


def _in_a_line(answer: "PodAnswer") -> str:
    return "can be scheduled" if _fits_now(answer) else _why_pending(answer, answer.waiting)


def _why_pending(explanation: "Explanation", waiting: Sequence["Cause"]) -> str:
    return "; ".join(map(causes.sentence, waiting)) or plain(explanation.message or "")


def _headline(explainer: "Explainer", groups: Sequence[Answered], left: int) -> str:
    """Sum up all the answers. Return nothing if there is only one, because its own first line does that."""
    counts = {
        ("pod", "cannot be scheduled now"): sum(len(keys) for keys, answer in groups if not _fits_now(answer)),
        ("pod", "cannot start"): len(explainer.stalled),
        ("workload", "cannot create pods"): len(explainer.not_created),
        ("pod", "can be scheduled"): sum(len(keys) for keys, answer in groups if _fits_now(answer)),
        ("object", "cannot be judged"): len(explainer.not_modelled),
    }
    parts = [f"{counted(count, noun)} {state}" for (noun, state), count in counts.items() if count]
    if not parts:
        return "No pod is pending. To explain a running pod, add --pod NAME."
    rest = (
        f" {counted(left, 'more pod')} {'was' if left == 1 else 'were'} not judged, because this view stops after"
        f" {MOST_GROUPS} groups of pods. Add --pod NAME, or -o json for all."
    ) * bool(left)
    return "" if len(parts) == len(groups) == 1 and not left else f"{joined(parts)}.{rest}"


def _show_answer(out: Console, keys: Sequence[str], answer: "PodAnswer", *, verbose: bool, brief: bool) -> None:
    title = keys[0] + f" and {counted(len(keys) - 1, 'pod')} like it" * (len(keys) > 1)
    title += f" (as if taken off {answer.taken_off})" * bool(answer.taken_off)
    _show_verdict(out, title, answer, answer.waiting, len(keys))
    if verbose and answer.message:
        show_message(out, answer.message)
    if brief and not answer.best:
        show_limits(out, answer.limits, 2)
    elif not (brief or verbose):
        show_limits(out, answer.limits, RULES, answer.rejected)
    for reason in answer.reasons:
        out.print(indented(reason))
    for warning in answer.warnings:
        out.print(indented(f"Warning: {warning}"), style="yellow")
    if not brief:
        _show_nodes(out, answer, verbose=verbose)
    if answer.cures and not brief:
        out.print()
    remedies.show(
        out,
        answer.cures,
        None if verbose else 1 if brief else 3,
        list(map(_fits_then, answer.cures)),
        with_yaml=not brief,
    )
    if answer.rejected and not (answer.cures or answer.best or answer.preemption):
        out.print(indented("No change that labctl tries would place it."), style="dim")


def show_limits(
    out: Console, limits: Sequence["FailedRule"], most: int, rejected: Mapping[str, "Rejection"] | None = None
) -> None:
    """Print the rules that the most nodes fail, with details for one node, or for several of the `rejected` ones."""
    for limit in limits[:most]:
        text = causes.on_nodes(limit, rejected) if rejected else causes.of_limit(limit)
        out.print(indented(text, "    - "))
    if len(limits) > most:
        out.print(indented(f"and {counted(len(limits) - most, 'more rule')}", "      "), style="dim")


def show_short(out: Console, title: str, answer: "PodAnswer") -> None:
    """Print a compact explanation for a small cluster: a line for each cause, and only the message's first sentence."""
    if answer.scores:
        out.print(Group(*_scores(answer.scores, out.width)))
    elif plan := answer.preemption:
        names = {node: ", ".join(key.partition("/")[2] for key in keys) for node, keys in plan.candidates.items()}
        rows = [(node + " (chosen)" * (node == plan.node), pods) for node, pods in names.items()]
        out.print(table(["would fit on", "by evicting"], rows))
    elif answer.best:
        _show_verdict(out, title, answer)
    else:
        out.print(Text.assemble((title, "bold"), ": ", ("Pending", "red")))
        show_message(out, (answer.message or "").split(". ")[0])
    for node, each in answer.rejected.items():
        out.print(indented("\n".join(map(causes.sentence, each.causes)), Text(f"    {node}: ", "bold")))


def show_reasons(
    out: Console, title: str, reasons: Mapping[str, str], style: str, more: Mapping[str, Sequence[str]] | None = None
) -> None:
    """Print a heading with a count, and then the names grouped by their reason. `more` adds sentences, by name."""
    if groups := grouped(reasons):
        out.print(f"\n{len(reasons):,} {title}", style=style)
    for names, why in groups[:ROWS]:
        out.print(indented(f"{some(names)}: {why}", " - "))
        for sentence in (more or {}).get(names[0], ()):
            out.print(indented(sentence))
    if hidden := sum(len(names) for names, _ in groups[ROWS:]):
        out.print(f" and {hidden:,} more", style="dim")


def show_pending(out: Console, messages: Mapping[str, str], *, raw: bool, title: str = "Pending") -> None:
    messages = messages if raw else {key: plain(message) for key, message in messages.items()}
    if groups := grouped(messages):
        out.print(f"\n{counted(len(messages), 'pod')} {title}", style="bold red")
    for keys, message in groups[:ROWS]:
        out.print(indented(some(keys), " - "))
        show_message(out, message, raw=raw)
    if hidden := sum(len(keys) for keys, _ in groups[ROWS:]):
        out.print(f" and {hidden:,} more, with other messages", style="dim")


def _show_nodes(out: Console, explanation: "Explanation", *, verbose: bool) -> None:
    domain = shared_domain([*explanation.feasible, *explanation.rejected])
    if explanation.scores:
        scores = {node.removesuffix(domain): each for node, each in explanation.scores.items()}
        out.print("", Group(*_scores(scores, out.width)))
    if explanation.rejected and verbose:
        out.print("", Group(*_refusals(causes.by_rules(explanation.rejected, domain), out.width)))
    if (plan := explanation.preemption) and len(plan.candidates) > 1:
        ranked = sorted(plan.candidates, key=lambda node: (node != plan.node, node not in plan.tied))
        rows = [(node.removesuffix(domain), some(plan.candidates[node], 5)) for node in ranked[:ROWS]]
        out.print("", table(["would fit on", "by evicting"], rows))
        if len(ranked) > ROWS:
            out.print(f" and {counted(len(ranked) - ROWS, 'more node')}", style="dim")


def _fits_then(cure: "Cure") -> str:
    return f"then it fits {cure.node}" + f" and {counted(cure.feasible - 1, 'other node')}" * (cure.feasible > 1)


def show_message(out: Console, message: str, *, raw: bool = True) -> None:
    """Print a scheduler message. In a pipe a raw one is not wrapped, so that grep can find it."""
    if raw and not out.is_terminal:
        out.print(f"    {message}", soft_wrap=True)
    else:
        out.print(indented(message if raw else plain(message)))


def _show_verdict(
    out: Console, title: str, explanation: "Explanation", waiting: Sequence["Cause"] = (), pods: int = 1
) -> None:
    best, fit = explanation.best, len(explanation.feasible)
    if best and not waiting:
        fits = f"fits {fit:,} of {counted(fit + len(explanation.rejected), 'node')}"
        out.print(Text.assemble((title, "bold"), ": ", (fits, "green")), indented(f"Best: {best[0]}{_ties(best)}"))
    else:
        why = _why_pending(explanation, waiting)
        out.print(indented(f"{title} {'is' if pods == 1 else 'are'} Pending: {why}", ""), style="bold red")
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
