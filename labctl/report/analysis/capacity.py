"""The terminal output of `labctl capacity`."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from rich.console import Console

from labctl.analysis.capacity.losses import Loss, Losses
from labctl.analysis.capacity.more_nodes import MoreNodes
from labctl.analysis.capacity.more_pods import MorePods
from labctl.kube.objects.types import HOSTNAME, ZONE
from labctl.report.analysis.explain import show_limits, show_message, show_pending, show_reasons
from labctl.report.analysis.plain import plain
from labctl.report.bars import bars
from labctl.report.console import indented
from labctl.report.wording import counted, some, spoken

IN_FULL = 5  # without --verbose, this many kinds of loss and this many failed rules are described


def show(out: Console, result: MorePods | MoreNodes | Losses, *, verbose: bool = False) -> None:
    if isinstance(result, MorePods):
        _show_pods(out, result, verbose=verbose)
    elif isinstance(result, MoreNodes):
        _show_nodes(out, result, verbose=verbose)
    else:
        _show_losses(out, result, verbose=verbose)
    out.print(f"\nKubernetes {result.kube_version}.", style="dim")


def _show_pods(out: Console, result: MorePods, *, verbose: bool) -> None:
    subject = spoken(result.subject)
    out.print(
        f"{counted(result.fits, 'more pod')} of {subject} would fit.",
        style="bold" if result.fits else "bold red",
        soft_wrap=True,
    )
    out.print(f"The next one {'would evict pods of lower priority' if result.preempts else 'is refused'}:")
    if verbose or not result.limits:
        show_message(out, result.message, raw=verbose)
    show_limits(out, result.limits, len(result.limits) if verbose else IN_FULL)
    if result.by_node and (verbose or len(result.by_node) <= IN_FULL):
        out.print("", bars({"more pods": result.by_node}))
    show_reasons(out, "bound to a node but unable to run, and so not counted", result.stalled, "bold red")
    show_reasons(out, "not modelled, and may use some of that capacity", result.not_modelled, "bold yellow")


def _show_nodes(out: Console, result: MoreNodes, *, verbose: bool) -> None:
    left = len(result.still_pending)
    if not result.pending_before and (result.not_modelled or result.not_created):
        out.print("No more nodes are needed, except perhaps for the pods and workloads below.", style="bold")
    elif not result.pending_before:
        out.print("No more nodes are needed: no pod is Pending for lack of one.", style="bold")
    elif result.nodes is None:
        out.print(f"No number of nodes like {result.like} would help.", style="bold red")
    else:
        outcome = f"{counted(left, 'pod')} would still be" if left else "no pod would be"
        out.print(f"Add {counted(result.nodes, 'node')} like {result.like}. Then {outcome} Pending.", style="bold")
    show_pending(out, result.still_pending, raw=verbose)
    show_reasons(out, "refused by the API server, and so not counted", result.not_created, "bold red")
    show_reasons(out, "not modelled", result.not_modelled, "bold yellow")


def _show_losses(out: Console, result: Losses, *, verbose: bool) -> None:
    harmful = {value: loss for value, loss in result.losses.items() if not loss.survives}
    out.print(indented(_survival(result), ""), style="bold red" if harmful else "bold green")
    worst_first = sorted(harmful, key=lambda value: _worst_first(harmful[value]))
    alike: dict[tuple[str, ...], list[str]] = defaultdict(list)
    for value in worst_first:
        alike[tuple(_harm(harmful[value], verbose=verbose))].append(value)
    groups = list(alike.items())
    shown = len(groups) if verbose else IN_FULL
    for lines, values in groups[:shown]:
        names = [_sized(value, harmful[value]) for value in values]
        text = ", ".join(names) if verbose or harmful[values[0]].down else some(names)
        out.print("", indented(text, "Losing any one of " if len(values) > 1 else "Losing "), style="bold")
        for line in lines:
            out.print(indented(line))
    if rest := [value for _, values in groups[shown:] for value in values]:
        out.print()
        for value in (value for value in rest if harmful[value].down):
            out.print(indented(f"Losing {value} takes down {', '.join(map(spoken, harmful[value].down))}.", ""))
        if others := [value for value in rest if not harmful[value].down]:
            out.print(indented(f"--verbose shows the harm of losing {some(others)}.", ""), style="dim")
    if result.pending_before:
        out.print(f"Not counted: {counted(result.pending_before, 'pod')} Pending even before any loss.", style="yellow")
    if result.unlabelled:
        out.print(f"Not tried: {counted(result.unlabelled, 'node')} without that label.", style="yellow")


def _survival(result: Losses) -> str:
    outcomes = Counter(loss.survives for loss in result.losses.values())
    noun = {HOSTNAME: "node", ZONE: "zone"}.get(result.label, f"{result.label} group")
    total = f"its {counted(len(result.losses), noun)}"
    unknown = f" For {outcomes[None]:,}, labctl cannot tell." * bool(outcomes[None])
    if outcomes[False]:
        return f"The cluster does not survive every loss: {outcomes[False]:,} of {total} must not fail.{unknown}"
    if unknown:
        return f"labctl cannot tell whether the cluster survives losing {outcomes[None]:,} of {total}."
    return f"The cluster survives the loss of any one of {total}."


def _sized(value: str, loss: Loss) -> str:
    return value + f" ({counted(loss.nodes, 'node')})" * (loss.nodes > 1)


def _worst_first(loss: Loss) -> tuple[int, int, bool]:
    return -len(loss.down) - len(loss.gone), -loss.pending, loss.survives is None


def _harm(loss: Loss, *, verbose: bool) -> Iterator[str]:
    if loss.down:
        yield "Down, with no running pod: " + ", ".join(map(spoken, loss.down))
    if loss.gone:
        yield f"Lost, with no controller to recreate them: {', '.join(loss.gone)}"
    if short := [f"{spoken(name)} by {count:,}" for name, count in loss.short.items() if name not in loss.down]:
        yield "Short of pods: " + (", ".join(short) if verbose else some(short))
    for key, cause in list(loss.not_modelled.items())[:1]:
        more = len(loss.not_modelled) - 1
        yield f"Not modelled: {key}: {cause}" + f", and {more:,} more" * bool(more)
    if loss.survives is False and loss.survives_removal:
        yield "This lasts while the nodes are unreachable. Deleting their Node objects ends it."
    if loss.pending:
        message = loss.message or ""
        yield f"{counted(loss.pending, 'pod')} Pending: {message if verbose else plain(message)}"
