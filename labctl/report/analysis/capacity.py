"""The terminal output of `labctl capacity`."""

from collections.abc import Iterator

from rich.console import Console

from labctl.analysis.capacity.losses import Loss, Losses
from labctl.analysis.capacity.more_nodes import MoreNodes
from labctl.analysis.capacity.more_pods import MorePods
from labctl.report.analysis import causes
from labctl.report.analysis.explain import show_message, show_pending, show_reasons
from labctl.report.bars import bars
from labctl.report.console import indented
from labctl.report.wording import counted, some

ROWS = 10


def show(out: Console, result: MorePods | MoreNodes | Losses) -> None:
    if isinstance(result, MorePods):
        _show_pods(out, result)
    elif isinstance(result, MoreNodes):
        _show_nodes(out, result)
    else:
        _show_losses(out, result)
    out.print(f"\nKubernetes {result.kube_version}.", style="dim")


def _show_pods(out: Console, result: MorePods) -> None:
    subject = result.subject.replace("/", " ", 1)
    out.print(
        f"{counted(result.fits, 'more pod')} of {subject} would fit.", style="bold" if result.fits else "bold red"
    )
    out.print(f"The next one {'would evict pods of lower priority' if result.preempts else 'is refused'}:")
    show_message(out, result.message)
    for limit in result.limits[:ROWS]:
        out.print(indented(causes.of_limit(limit), "    - "))
    if result.by_node:
        out.print("", bars({"more pods": result.by_node}))
    show_reasons(out, "bound to a node but unable to run, and so not counted", result.stalled, "bold red")
    show_reasons(out, "not modelled, and may use some of that capacity", result.not_modelled, "bold yellow")


def _show_nodes(out: Console, result: MoreNodes) -> None:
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
    show_pending(out, result.still_pending)
    show_reasons(out, "refused by the API server, and so not counted", result.not_created, "bold red")
    show_reasons(out, "not modelled", result.not_modelled, "bold yellow")


def _show_losses(out: Console, result: Losses) -> None:
    harmful = {value: loss for value, loss in result.losses.items() if not loss.survives}
    failed = sum(loss.survives is False for loss in harmful.values())
    total = f"{counted(len(result.losses), 'value')} of {result.label}"
    if not harmful:
        out.print(f"The cluster survives the loss of any one of the {total}.", style="bold green")
    else:
        survived = f"The cluster survives losing the nodes of {len(result.losses) - len(harmful):,} of the {total}."
        fatal = f" It does not survive {failed:,}." * bool(failed)
        unknown = f" For {len(harmful) - failed:,}, labctl cannot tell." * (len(harmful) > failed)
        out.print(survived + fatal + unknown, style="bold red")
    for value in sorted(harmful, key=lambda value: _worst_first(harmful[value]))[:ROWS]:
        loss = harmful[value]
        out.print(indented(value + f" ({counted(loss.nodes, 'node')})" * (loss.nodes > 1), " - "), style="bold")
        for line in _harm(loss):
            out.print(indented(line))
        if loss.message:
            show_message(out, loss.message)
    if len(harmful) > ROWS:
        out.print(f" and {len(harmful) - ROWS:,} more. For all of them, add -o json.", style="dim")
    if result.pending_before:
        out.print(f"Not counted: {counted(result.pending_before, 'pod')} Pending even before any loss.", style="yellow")
    if result.unlabelled:
        out.print(f"Not tried: {counted(result.unlabelled, 'node')} without that label.", style="yellow")


def _worst_first(loss: Loss) -> tuple[int, int, bool]:
    return -len(loss.down), -loss.pending, loss.survives is None


def _harm(loss: Loss) -> Iterator[str]:
    if loss.gone:
        yield f"Lost, with no controller to recreate them: {some(loss.gone)}"
    for key, cause in list(loss.not_modelled.items())[:1]:
        yield f"Not modelled: {key}: {cause}" + f", and {len(loss.not_modelled) - 1:,} more" * (
            len(loss.not_modelled) > 1
        )
    if loss.down:
        yield "Down, with no running pod: " + some([name.replace("/", " ", 1) for name in loss.down])
    if short := {name: count for name, count in loss.short.items() if name not in loss.down}:
        yield "Short of pods: " + some([f"{name.replace('/', ' ', 1)} by {count:,}" for name, count in short.items()])
    if loss.survives is False and loss.survives_removal:
        yield "This lasts while the nodes are unreachable. Deleting their Node objects ends it."
    if loss.pending:
        yield f"{counted(loss.pending, 'pod')} Pending"
