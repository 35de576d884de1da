"""Printing a cluster's status, its backups, and the outcome of an apply or a restore."""

from collections.abc import Sequence
from itertools import groupby
from typing import TYPE_CHECKING

from rich.console import Console

from labctl.kube.objects.kinds import Object
from labctl.report.surgery.plan import plan_json, show_diff, show_warnings
from labctl.surgery.leftovers import how_to_start_scheduler
from labctl.surgery.status import Backup, ClusterStatus, Restoration

if TYPE_CHECKING:
    from labctl.surgery.session import AppliedChange, Restored


def show_status(out: Console, status: ClusterStatus) -> None:
    on = f"--on {status.target}"
    _field(out, "Exercise", f"{status.active_exercise} is active" if status.active_exercise else "none is active")
    for host, now in status.schedulers.items():
        text = f"{host}: {now.state}" + (now.cause and f": {now.cause}")
        _field(out, "Scheduler", text, None if now.state == "running" else "red")
    if any(now.state != "running" for now in status.schedulers.values()):
        out.print(how_to_start_scheduler(status.target), soft_wrap=True)
    if status.leader:
        _field(out, "Leader", f"{status.leader} holds the scheduler's Lease")
    for difference in status.differences:
        _field(out, "Mismatch", difference, "yellow")
    if status.changed_nodes:
        _field(out, "Nodes", f"changed until the teardown: {', '.join(status.changed_nodes)}")
    baselines = dict.fromkeys(f"{each.host}: {each.component}, taken {each.taken}" for each in status.baseline)
    for baseline in baselines or ["none"]:
        _field(out, "Baseline", baseline)
    for line in status.unrecorded:
        _field(out, "Unrecorded", line, "yellow")
    if status.lock:
        stopped = ", which has stopped. The next change takes it over" if status.lock.dead else ""
        _field(out, "Lock", f"held by {status.lock.who}{stopped}", "yellow")
    for change in status.outstanding:
        what = f"{change.host}: a change of {change.component}"
        if status.lock and not status.lock.dead:
            _field(out, "Under way", what, "yellow")
        elif change.proved:
            _field(out, "Outstanding", f"{what} was verified. `labctl teardown {on}` finishes it", "yellow")
        else:
            _field(out, "Outstanding", f"{what} was not finished. `labctl teardown {on}` undoes it. By hand:", "red")
            out.print(change.by_hand, soft_wrap=True)
    _show_drift(out, status)


def _show_drift(out: Console, status: ClusterStatus) -> None:
    on = f"--on {status.target}"
    for drift in status.drift:
        gone = " back to its original, so labctl's change is gone" if drift.reverted else ""
        _field(out, "Drift", f"{drift.host}: someone else changed {drift.path}{gone}", "yellow")
        show_diff(out, drift.diff)
    if not all(drift.reverted for drift in status.drift):
        out.print(f"A restore stops at this edit. `labctl scheduler restore {on} --accept` keeps it.", soft_wrap=True)
    elif status.drift:
        out.print(f"Apply the change again, or finish with `labctl scheduler restore {on}`.", soft_wrap=True)


def _field(out: Console, name: str, text: str, style: str | None = None) -> None:
    out.print(f"{name + ':':<13}{text}", style=style, soft_wrap=True)


def show_backups(out: Console, backups: Sequence[Backup], unrecorded: Sequence[str]) -> None:
    """Print the backups as plain lines, because a table would wrap the paths that the user needs to copy."""
    show_warnings(out, unrecorded)
    if not (backups or unrecorded):
        out.print("There is no backup: labctl has not changed this cluster's files.")
    heading = ""
    for each in backups:
        kind = "archived baseline" if each.archived else "baseline"
        if heading != (heading := f"{each.host}: {kind} of {each.component}, taken {each.taken}"):
            out.print(heading, style="dim" if each.archived else "bold", soft_wrap=True)
        if each.backup:
            out.print(f"  {each.path} ({each.mode}, {each.owner})\n    {each.backup}", soft_wrap=True)
        else:
            out.print(f"  {each.path} did not exist", soft_wrap=True)


def show_rollout(out: Console, rollout: "AppliedChange") -> None:
    if rollout.restarted:
        hosts = ", ".join(host for host, plan in rollout.plans.items() if plan.edits)
        out.print(f"Applied. The scheduler on {hosts} has restarted, and runs the new config.", style="green")
    else:
        out.print("Nothing was restarted.")


def rollout_json(target: str, rollout: "AppliedChange") -> Object:
    hosts = {host: plan_json(plan) | {"process": rollout.processes[host]} for host, plan in rollout.plans.items()}
    return {"target": target, "changed": rollout.restarted, "restarted": rollout.restarted, "hosts": hosts}


def show_restoration(out: Console, restoration: Restoration) -> None:
    for host, files in groupby(restoration.files, key=lambda file: file.host):
        out.rule(host, align="left")
        for file in files:
            show_diff(out, file.diff or f"{file.path} is to be removed.")
    if restoration.active_exercise:
        out.print(f"Exercise {restoration.active_exercise} is active. Its objects will be deleted too.")
    if restoration.nodes:
        out.print(
            f"These nodes will get their earlier labels, taints and cordons back: {', '.join(restoration.nodes)}."
        )
    for name in restoration.namespaces:
        out.print(f"The namespace {name} will be deleted, unless it holds someone else's objects.")


def show_restored(out: Console, files: Sequence["Restored"]) -> None:
    for file in files:
        out.print(f"{file.host}: {file.outcome} {file.path}", soft_wrap=True)
    if not files:
        out.print("No file needed restoring.")
