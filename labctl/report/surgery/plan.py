"""Printing a plan's diffs and its table of moved flags, and the result of checking a config file."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from rich.console import Console
from rich.text import Text

from labctl.kube.config.standalone import ConfigCheck
from labctl.kube.objects.kinds import Object
from labctl.report.console import table
from labctl.surgery.editing.change import FileEdit, Move, Plan
from labctl.targets.base import MANIFESTS

_DIFF_STYLES = {"+++": "bold", "---": "bold", "@@": "cyan", "+": "green", "-": "red"}
_LEGEND = {
    "overridden": "the flag is removed, and the change gives the field another value",
    "ignored": "the scheduler ignores the flag beside --config, so it is left and not copied",
    "kept": "only the kubelet knows the flag's value, so it stays a flag",
}


def show_diff(out: Console, diff: str) -> None:
    text = Text()
    for line in diff.removesuffix("\n").split("\n"):
        text.append(f"{line}\n", next((style for start, style in _DIFF_STYLES.items() if line.startswith(start)), None))
    out.print(text, end="", soft_wrap=True)


def show_edits(out: Console, edits: Iterable[FileEdit]) -> None:
    for edit in edits:
        show_diff(out, edit.diff())
        out.print()


def show_moves(out: Console, moves: Sequence[Move]) -> None:
    if moves:
        rows = ((f"{move.flag} {move.value}", move.field, move.outcome) for move in moves)
        out.print(table(("Flag", "Config field", "Outcome"), rows))
        for outcome, meaning in _LEGEND.items():
            if any(move.outcome == outcome for move in moves):
                out.print(f"{outcome}: {meaning}", style="dim")
        out.print()


def show_warnings(out: Console, warnings: Iterable[str]) -> None:
    for warning in warnings:
        out.print(f"warning: {warning}", style="yellow", soft_wrap=True)


def show_notes(out: Console, notes: Iterable[str]) -> None:
    for note in notes:
        out.print(f"note: {note}", soft_wrap=True)


def show_plan(out: Console, plan: Plan) -> None:
    show_edits(out, plan.edits)
    show_moves(out, plan.moves)
    if not plan.edits:
        out.print("Nothing to change: this is in effect already.")
    elif plan.kubeadm:
        out.print(
            "`kubeadm upgrade` regenerates the manifest. For the change to survive that, merge this into the"
            " kubeadm-config ConfigMap, and take any moved flags out of its extraArgs:\n"
        )
        out.print(plan.kubeadm, soft_wrap=True)
    show_warnings(out, plan.warnings)


def plan_json(plan: Plan) -> Object:
    return {
        "changed": bool(plan.edits),
        "edits": [{"path": edit.path, "new": edit.before is None, "diff": edit.diff()} for edit in plan.edits],
        "moves": plan.moves,
        "warnings": plan.warnings,
        "revision": plan.revision,
        "configPath": plan.config_path,
        "kubeadm": plan.kubeadm,
    }


def show_plans(out: Console, plans: Mapping[str, Plan]) -> None:
    """Print each host's plan. Hosts with identical plans are printed together."""
    hosts_by_plan: dict[str, list[str]] = {}
    for host, plan in plans.items():
        hosts_by_plan.setdefault(repr(plan_json(plan)), []).append(host)
    for hosts in hosts_by_plan.values():
        out.rule(", ".join(hosts), align="left")
        show_plan(out, plans[hosts[0]])


def show_preview(out: Console, plans: Mapping[str, Plan], warnings: Iterable[str], notes: Iterable[str]) -> None:
    show_plans(out, plans)
    show_warnings(out, warnings)
    show_notes(out, notes)
    if any(plan.edits for plan in plans.values()):
        out.print("Nothing was changed. `labctl scheduler apply` takes the same options, and makes the change.")


def show_written(out: Console, config: Path, manifest: Path, plan: Plan) -> None:
    out.print(f"Wrote {config}. It goes on the host first, as {plan.config_path}.", soft_wrap=True)
    out.print(f"Wrote {manifest}. It replaces the manifest; keep any backup outside {MANIFESTS}.", soft_wrap=True)


def show_verdict(out: Console, verdict: ConfigCheck) -> None:
    out.print(f"kube-scheduler {verdict.release} accepts {verdict.file}", style="green", soft_wrap=True)
    rows = (
        (profile, ", ".join(f"{name}={weight}" for name, weight in weights.items()) or "none")
        for profile, weights in verdict.weights.items()
    )
    out.print(table(("Profile", "Score plugins and weights"), rows))
    show_warnings(out, verdict.warnings)
