"""`labctl conform`"""

from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from labctl import paths
from labctl.analysis.conform import cases as recordings
from labctl.analysis.conform import run
from labctl.cli.options import Binaries, Format, KubeVersion, Output
from labctl.errors import InputError
from labctl.kube.component.descriptor import APISERVER, SCHEDULER
from labctl.kube.versions import releases
from labctl.report.analysis import conform as view
from labctl.report.console import TerminalProgress, console, print_json
from labctl.targets.local.binaries import own as own_programs

Cases = Annotated[int, typer.Option("--cases", min=1, max=10_000, help="Random clusters, each with 20 pods to decide.")]
Seed = Annotated[int, typer.Option("--seed", min=0, help="The same seed gives the same cases.")]
Out = Annotated[
    Path | None,
    typer.Option("--out", metavar="DIR", file_okay=False, help="For disagreements. Default: in the state folder."),
]
Record = Annotated[
    Path | None, typer.Option("--record", metavar="FILE", dir_okay=False, help="Keep the cases and the real answers.")
]
Replay = Annotated[
    list[Path] | None, typer.Option("--replay", metavar="FILE", help="Judge a recording, with no real scheduler.")
]


def command(
    cases: Cases = 16,
    seed: Seed = 0,
    kube_version: KubeVersion = None,
    binaries: Binaries = None,
    out: Out = None,
    record: Record = None,
    replay: Replay = None,
    output: Output = Format.text,
) -> None:
    """
    It runs a control plane of its own on loopback, and leaves the local cluster alone. Exits 1 on a disagreement.
    """
    if replay and (record or kube_version or binaries):
        raise InputError(
            "A recording has its own release: use --replay without --record, --kube-version or --binaries."
        )
    progress, folder = TerminalProgress(), out or paths.state_dir() / "conform"
    if replay:
        result = run.conform([each for path in replay for each in recordings.read(path)], folder, progress)
    else:
        own = own_programs(binaries, kube_version, (APISERVER, SCHEDULER)) if binaries else None
        release = own.release if own else releases.named(kube_version)
        with closing(run.ask_real(release, seed, cases, progress, record, own)) as answered:
            result = run.conform(answered, folder, progress)
    if output is Format.json:
        print_json(result)
    else:
        view.show(console(), result)
    raise typer.Exit(1 if result.disagreements or not result.decisions else 0)
