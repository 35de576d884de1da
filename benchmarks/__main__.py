"""The command that runs the benchmarks and prints their results."""

import os
import platform
import random
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer

import labctl
from benchmarks.bench import Bench, Row
from benchmarks.objects import Shape
from benchmarks.parts import PARTS
from benchmarks.timing import Runner
from labctl.cli.signals import unwind_on_signals
from labctl.common.errors import LabError, suggestion
from labctl.report.console import console, table
from labctl.report.progress import TerminalProgress
from labctl.report.stdout import print_json


def main(
    parts: Annotated[list[str] | None, typer.Argument(help=f"Any of {', '.join(PARTS)}. Default: all.")] = None,
    real: Annotated[bool, typer.Option(help="Run the real scheduler too.")] = True,
    scale: Annotated[float, typer.Option(min=0, help="Multiplies the numbers of nodes and pods.")] = 1,
    nodes: Annotated[int | None, typer.Option(min=1, help="Override the workload's number of nodes.")] = None,
    pods: Annotated[int | None, typer.Option(min=1, help="Override the workload's number of pods.")] = None,
    apps: Annotated[int, typer.Option(min=1, help="The number of pod templates that the pods alternate between.")] = 1,
    zones: Annotated[int, typer.Option(min=1)] = 3,
    controllers: Annotated[bool, typer.Option("--controllers", help="Use Deployments instead of bare pods.")] = False,
    seed: Annotated[int | None, typer.Option(help="The seed of the random workloads. Default: a new one.")] = None,
    repeats: Annotated[int, typer.Option(min=1, help="Report labctl's fastest of up to this many runs.")] = 5,
    json: Annotated[bool, typer.Option("--json", help="Print the rows as JSON.")] = False,
) -> None:
    """Time labctl commands and compare each with its baseline. Exits 1 if a target is missed."""

    def vary(usual: Shape) -> Shape:
        return Shape(nodes or usual.nodes, pods or usual.pods, apps, zones, controllers)

    for name in set(parts or ()) - PARTS.keys():
        raise typer.BadParameter(f"there is no part {name}{suggestion(name, PARTS)}")
    rows: list[Row] = []
    progress = TerminalProgress()
    with TemporaryDirectory() as folder:
        bench = Bench(
            Runner(Path(folder), repeats), scale, real, vary, random.randrange(10**6) if seed is None else seed
        )
        bench.run.python("-m", "compileall", "-q", Path(labctl.__file__).parent, once=True)
        try:
            for name in parts or PARTS:
                with progress.waiting(name):
                    rows += PARTS[name](bench)
        finally:  # an error or Ctrl-C does not lose what has been measured
            _show(rows, json)
    raise typer.Exit(not all(row.met for row in rows))


def _show(rows: list[Row], json: bool) -> None:
    if json:
        print_json([row._asdict() for row in rows])
    else:
        cells = ([*row[:4], row.target + " MISSED" * (not row.met)] for row in rows)
        console().print(table(["work", "labctl", "baseline", "ratio", "target"], cells))
        console().print(f"\n{platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}")


if __name__ == "__main__":
    unwind_on_signals()
    try:
        typer.run(main)
    except LabError as error:
        sys.exit(f"error: {error}")
