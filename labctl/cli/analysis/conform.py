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
    typer.Option(
        "--cases",
        min=1,
        max=10_000,
        help="How many random clusters to test, each with 20 pods to schedule. Default: 16.",
    ),
]
Changes = Annotated[
    int | None,
    typer.Option(
        "--changes",
        min=1,
        max=10_000,
        help="Test this many random changes, such as rollouts and drains, instead of single scheduling decisions.",
    ),
]
Claims = Annotated[bool, typer.Option("--claims", help="Have pods claim devices in every case or change.")]
Seed = Annotated[int, typer.Option("--seed", min=0, help="The same seed gives the same cases.")]
Out = Annotated[
    Path | None,
    typer.Option(
        "--out",
        metavar="DIR",
        file_okay=False,
        help="Where to save the cases that disagree. Default: conform/ in labctl's state folder.",
    ),
]
Record = Annotated[
    Path | None,
    typer.Option("--record", metavar="FILE", dir_okay=False, help="Save the cases and the real answers, for --replay."),
]
Replay = Annotated[
    list[Path] | None,
    typer.Option("--replay", metavar="FILE", help="Test against a file from --record, without running Kubernetes."),
]


def command(
    cases: Cases = None,
    changes: Changes = None,
    claims: Claims = False,
    seed: Seed = 0,
    kube_version: KubeVersion = None,
    binaries: Binaries = None,
    out: Out = None,
    record: Record = None,
    replay: Replay = None,
    output: Output = OutputFormat.text,
) -> None:
    """It gives the same random cases to the simulator and to a temporary control plane on this machine, and exits 1 if
    they disagree.

    The cluster of `labctl local up` is not touched.
    """
    if replay and (record or kube_version or binaries):
        raise InputError(
            "A recording has its own release: use --replay without --record, --kube-version or --binaries."
        )
    if changes and (cases or replay):
        raise InputError(
            "Use --changes without --cases or --replay. --replay detects a recording of changes by itself."
        )
    kinds = {changes_cases.holds_changes(path) for path in replay or ()}
    if len(kinds) > 1:
        raise InputError("Replay recordings of decisions and recordings of changes in separate runs.")
    servers = SERVERS if changes else (APISERVER, SCHEDULER)
    own = own_programs(binaries, kube_version, servers) if binaries else None
    release = own.release if own else releases.named(kube_version)
    if claims and (replay or not release.has_device_api):
        raise InputError("--claims needs Kubernetes 1.34 or later, and cannot be used with --replay.")
    options = _Options(release, seed, record, own, replay or [], out or paths.state_dir() / "conform", output, claims)
    if not replay:  # a real run is slow, so check first that files can be created in the folder
        run.DISAGREEMENT.check(options.folder / "disagreement")
    passed = _changes(options, changes or 0) if changes or True in kinds else _decisions(options, cases or 16)
    raise typer.Exit(0 if passed else 1)


class _Options(NamedTuple):
    release: Release
    seed: int
    record: Path | None
    own: Own | None
    replay: list[Path]
    folder: Path
    output: OutputFormat
    claims: bool


def _decisions(options: _Options, count: int) -> bool:
    progress = TerminalProgress()
    if options.replay:
        result = run.conform(
            [each for path in options.replay for each in recordings.read(path)], options.folder, progress
        )
    else:
        with closing(
            run.ask_real(
                options.release, options.seed, count, progress, options.record, options.own, claims=options.claims
            )
        ) as answered:
            result = run.conform(answered, options.folder, progress)
    print_json(result) if options.output is OutputFormat.json else view.show(console(), result)
    return bool(result.decisions and not result.disagreements)


def _changes(options: _Options, count: int) -> bool:
    progress = TerminalProgress()
    if options.replay:
        judged = changes_run.replay([each for path in options.replay for each in changes_cases.read(path)])
    else:
        judged = changes_run.ask_real(
            options.release, options.seed, count, progress, options.record, options.own, claims=options.claims
        )
    with closing(judged):
        result = changes_run.conform(judged, options.folder, progress)
    print_json(result) if options.output is OutputFormat.json else changes_view.show(console(), result)
    return result.passed
