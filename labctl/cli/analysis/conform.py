"""`labctl conform`"""

from contextlib import closing
from pathlib import Path
from typing import Annotated, NamedTuple

import typer

from labctl.cli.options import Binaries, KubeVersion, Output, OutputFormat
from labctl.common import paths
from labctl.common.errors import InputError
from labctl.conform import cases as recordings
from labctl.conform import run
from labctl.conform.changes import cases as changes_cases
from labctl.conform.changes import run as changes_run
from labctl.kube.component.descriptor import APISERVER, SCHEDULER
from labctl.kube.versions import releases
from labctl.kube.versions.releases import Release
from labctl.report.analysis import changes as changes_view
from labctl.report.analysis import conform as view
from labctl.report.console import console
from labctl.report.progress import TerminalProgress
from labctl.report.stdout import print_json
from labctl.targets.local.binaries import SERVERS, Own
from labctl.targets.local.binaries import own as own_programs

Cases = Annotated[
    int | None,
    typer.Option("--cases", min=1, max=10_000, help="Random clusters, each with 20 pods to decide. Default: 16."),
]
Changes = Annotated[
    int | None,
    typer.Option("--changes", min=1, max=10_000, help="Instead, run this many rollouts, drains and the like to rest."),
]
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
    cases: Cases = None,
    changes: Changes = None,
    seed: Seed = 0,
    kube_version: KubeVersion = None,
    binaries: Binaries = None,
    out: Out = None,
    record: Record = None,
    replay: Replay = None,
    output: Output = OutputFormat.text,
) -> None:
    """
    It runs a control plane of its own on loopback, and leaves the local cluster alone. Exits 1 on a disagreement.
    """
    if replay and (record or kube_version or binaries):
        raise InputError(
            "A recording has its own release: use --replay without --record, --kube-version or --binaries."
        )
    if changes and (cases or replay):
        raise InputError("Use --changes without --cases or --replay. A recording knows what it holds.")
    kinds = {changes_cases.holds_changes(path) for path in replay or ()}
    if len(kinds) > 1:
        raise InputError("Replay recordings of decisions and recordings of changes in separate runs.")
    servers = SERVERS if changes else (APISERVER, SCHEDULER)
    own = own_programs(binaries, kube_version, servers) if binaries else None
    release = own.release if own else releases.named(kube_version)
    asked = _Asked(release, seed, record, own, replay or [], out or paths.state_dir() / "conform", output)
    run.DISAGREEMENT.check(asked.folder / "disagreement")  # fails now if no file can be created in the folder
    passed = _changes(asked, changes or 0) if changes or True in kinds else _decisions(asked, cases or 16)
    raise typer.Exit(0 if passed else 1)


class _Asked(NamedTuple):
    release: Release
    seed: int
    record: Path | None
    own: Own | None
    replay: list[Path]
    folder: Path
    output: OutputFormat


def _decisions(asked: _Asked, count: int) -> bool:
    progress = TerminalProgress()
    if asked.replay:
        result = run.conform([each for path in asked.replay for each in recordings.read(path)], asked.folder, progress)
    else:
        with closing(run.ask_real(asked.release, asked.seed, count, progress, asked.record, asked.own)) as answered:
            result = run.conform(answered, asked.folder, progress)
    print_json(result) if asked.output is OutputFormat.json else view.show(console(), result)
    return bool(result.decisions and not result.disagreements)


def _changes(asked: _Asked, count: int) -> bool:
    progress = TerminalProgress()
    if asked.replay:
        judged = changes_run.replay([each for path in asked.replay for each in changes_cases.read(path)])
    else:
        judged = changes_run.ask_real(asked.release, asked.seed, count, progress, asked.record, asked.own)
    with closing(judged):
        result = changes_run.conform(judged, asked.folder, progress)
    print_json(result) if asked.output is OutputFormat.json else changes_view.show(console(), result)
    return result.passed
