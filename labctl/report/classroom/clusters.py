"""Prints `doctor`, `status`, `run` and `teardown` for several targets: one table, followed by any problems."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, TypeVar

from msgspec import Struct
from rich.console import Console
from rich.text import Text

from labctl.kube.versions import releases
from labctl.report.classroom.grid import show_grid, verdict
from labctl.report.console import indented, table
from labctl.report.wording import counted

if TYPE_CHECKING:
    from labctl.course.runner.conclusion import Conclusion
    from labctl.course.runner.steps import TornDown
    from labctl.doctor.findings import Diagnosis
    from labctl.surgery.status import ClusterStatus

T = TypeVar("T")


class TargetFailure(Struct, rename="camel"):
    """The error that stopped the command on one target."""

    error: str
    exit_code: int


def show_doctor(out: Console, found: Mapping[str, "Diagnosis | TargetFailure"]) -> None:
    def cells(diagnosis: "Diagnosis") -> list[Text | str]:
        problems = dict.fromkeys(each.name for each in diagnosis.checks if each.status != "pass")
        return [Text("not ready", "bold red") if diagnosis.exit_code else Text("ready", "green"), ", ".join(problems)]

    _show_table(out, ["state", "problems"], found, cells)
    _show_problems(
        out,
        (
            (name, f"{each.name}: {each.detail}" + (each.cure and f"\nCure: {each.cure}"))
            for name, diagnosis in found.items()
            if not isinstance(diagnosis, TargetFailure)
            for each in diagnosis.checks
            if each.status != "pass"
        ),
    )


def show_status(out: Console, found: Mapping[str, "ClusterStatus | TargetFailure"]) -> None:
    def cells(status: "ClusterStatus") -> list[Text | str]:
        states = ", ".join(dict.fromkeys(now.state for now in status.schedulers.values()))
        notes = {
            "unfinished change": status.outstanding,
            "locked": status.lock,
            "drift": status.drift,
            "hosts differ": status.differences,
            "unrecorded change": status.unrecorded,
            "nodes changed": status.changed_nodes,
            "not restored": status.baseline,
        }
        noted = ", ".join(note for note, holds in notes.items() if holds)
        return [status.active_exercise or "-", Text(states, "" if states == "running" else "red"), noted]

    _show_table(out, ["exercise", "scheduler", "notes"], found, cells)
    out.print("\nFor the details of one target: labctl status --on NAME", style="dim")


def show_teardown(
    out: Console, found: Mapping[str, "TornDown | TargetFailure"], *, restore: bool, dry_run: bool
) -> None:
    def cells(done: "TornDown") -> list[Text | str]:
        return [done.exercise or "nothing", *[counted(len(done.restored), "file")] * restore]

    columns = ["would tear down", "would restore"] if dry_run else ["torn down", "restored"]
    _show_table(out, columns[: 1 + restore], found, cells)


def show_runs(out: Console, found: Mapping[str, Sequence["Conclusion"]]) -> None:
    ids = list(dict.fromkeys(each.result.id for runs in found.values() for each in runs))
    rows = {}
    for name, runs in found.items():
        last = {each.result.id: each for each in runs}
        cells = [("ERR", "bold red") if last[i].error_code else verdict(last[i].result.status) for i in ids]
        rows[name] = [*cells, (f"{cells.count(verdict('pass'))}/{len(ids)}", "")]
    show_grid(out, "target", [*ids, "passed"], rows)
    _show_problems(out, ((name, problem) for name, runs in found.items() for problem in _run_problems(runs)))


def _run_problems(runs: Sequence["Conclusion"]) -> list[str]:
    ids: dict[str, list[str]] = defaultdict(list)
    for result in (each.result for each in runs if each.result.status != "pass"):
        failed = "; ".join(check.name for check in result.checks if check.status == "fail")
        reason = "skipped: " * (result.status == "skip") + (result.reason or "")
        ids[f"failed: {failed}" if failed else reason].append(result.id)
    caveats = {releases.nearest(each.result.version).caveat for each in runs if each.result.version}
    return [*filter(None, caveats), *(f"{' '.join(which)}: {problem}" for problem, which in ids.items())]


def _show_table(
    out: Console, columns: list[str], found: Mapping[str, T | TargetFailure], cells: Callable[[T], list[Text | str]]
) -> None:
    stopped: list[Text | str] = [Text("ERROR", "bold red"), *[""] * (len(columns) - 1)]
    rows = [[name, *(stopped if isinstance(each, TargetFailure) else cells(each))] for name, each in found.items()]
    out.print(table(["target", *columns], rows))
    _show_problems(out, ((name, each.error) for name, each in found.items() if isinstance(each, TargetFailure)))


def _show_problems(out: Console, problems: Iterable[tuple[str, str]]) -> None:
    """Print each distinct problem once, under the names of the targets that have it."""
    targets: dict[str, list[str]] = defaultdict(list)
    for name, problem in problems:
        targets[problem].append(name)
    for problem, names in targets.items():
        out.print(f"\n{', '.join(dict.fromkeys(names))}", style="bold")
        out.print(indented(problem))
