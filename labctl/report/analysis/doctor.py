"""The terminal output of `labctl doctor`."""

from collections.abc import Collection

from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from labctl.doctor.findings import Diagnosis, Finding
from labctl.targets.inventory import BUILT_IN

_MARKS = {"pass": Text("ok", "green"), "warn": Text("warn", "yellow"), "fail": Text("FAIL", "bold red")}


def show(out: Console, found: Diagnosis, clusters: Collection[str]) -> None:
    for host in sorted(dict.fromkeys(each.host for each in found.checks), key=lambda host: host is None):
        out.print(f"Host {host}" if host else f"Cluster {found.target}", style="bold")
        _show_checks(out, [each for each in found.checks if each.host == host])
        out.print()
    if found.exit_code:
        rest = "" if found.complete else " Fix that and run doctor again for the remaining checks."
        out.print(f"{found.target} is not ready.{rest}")
    elif clusters and found.target in BUILT_IN:
        out.print(f"{found.target} is ready. To check a cluster of your own, add --on {next(iter(clusters))}")
    else:
        out.print(f"{found.target} is ready. Try: labctl run 001 --on {found.target} --dry-run", soft_wrap=True)


def _show_checks(out: Console, checks: list[Finding]) -> None:
    """Print the checks that passed, and then the problems. labctl does not wrap a problem's lines, so that a command or
    a fingerprint in them can be copied whole.
    """
    rows = Table.grid(Column(width=6), Column(width=16), Column(overflow="fold"), padding=(0, 1))
    for each in checks:
        if each.status == "pass":
            rows.add_row(Text("  ") + _MARKS["pass"], Text(each.name), Text(each.detail))
    out.print(rows)
    for each in checks:
        if each.status != "pass":
            out.print(Text.assemble("  ", _MARKS[each.status], f" {each.name}: {each.detail}"), soft_wrap=True)
            if each.cure:
                out.print(Text.assemble(("       Fix: ", "bold"), each.cure), soft_wrap=True)
