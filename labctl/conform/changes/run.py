"""Runs `conform --changes`: records or replays changes, judges the simulator, and saves each disagreement."""

import shlex
from collections.abc import Generator, Iterable
from pathlib import Path

from msgspec import Struct

from labctl.common.progress import Progress
from labctl.conform import cases
from labctl.conform.changes import charts, generate
from labctl.conform.changes.cases import ChangeRecording, Counts, Pace
from labctl.conform.changes.devices import with_devices
from labctl.conform.changes.judge import Agreement, ChangeJudgement, dump_of, judge
from labctl.conform.run import DISAGREEMENT, has_claims, recorder
from labctl.kube.encoding import documents
from labctl.kube.versions.releases import Release
from labctl.targets.local.binaries import Own

# The paces of the extra real runs that a change gets, until one has an outcome that the simulator gives.
AGAIN = (Pace.STEADY, Pace.HASTY, Pace.ERRATIC) * 3
RECORDING = cases.recording_output("a recording of changes", "change")

Judged = tuple[ChangeRecording, ChangeJudgement]


class WorkloadDifference(Struct, frozen=True):
    """The counts of a workload or bare pod in the first real run and with the first seed.

    None means that it does not exist there.
    """

    real: Counts | None
    model: Counts | None


class ChangeDisagreement(Struct, frozen=True, rename="camel"):
    """A change for which no seed gave the outcome of any real run."""

    change: str
    real_runs: int
    differences: dict[str, WorkloadDifference]
    error: str | None  # the simulator's error, if it refused objects that the real API server accepted
    command: str  # the `labctl simulate` command that repeats the simulation on the saved files


class ChangesReport(Struct, frozen=True, rename="camel"):
    """The result of `conform --changes`."""

    kube_versions: list[str]
    changes: int
    verdicts: dict[str, int]
    ties: list[str]
    races: list[str]
    not_modelled: dict[str, str]
    disagreements: list[ChangeDisagreement]

    @property
    def passed(self) -> bool:
        return not self.disagreements and self.changes > len(self.not_modelled)


def ask_real(
    release: Release,
    seed: int,
    count: int,
    progress: Progress,
    record: Path | None = None,
    own: Own | None = None,
    *,
    claims: bool = False,
) -> Generator[Judged, None, None]:
    """Run generated changes on a real control plane, and yield each recording with its verdict.

    Closing the generator stops the control plane. The `record` file is written after the last change.
    """
    from labctl.conform.changes.real import real_cluster

    with (
        recorder(record, RECORDING) as keep,
        real_cluster(release, progress, own) as real,
        progress.counting("changes", count) as advance,
    ):
        for number in range(count):
            change = generate.change(release, seed, number)
            recording = real.record(
                with_devices(change, release.minor) if has_claims(release, number, claims) else change
            )
            judgement = judge(recording)
            for pace in AGAIN:
                if judgement.verdict is Agreement.DISAGREED and judgement.ends:
                    judgement = judge(recording := real.again(recording, pace))
            keep(recording)
            yield recording, judgement
            advance(1)


def replay(recordings: Iterable[ChangeRecording]) -> Generator[Judged, None, None]:
    return ((recording, judge(recording)) for recording in recordings)


def conform(judged: Iterable[Judged], folder: Path, progress: Progress) -> ChangesReport:
    """Count the verdicts, and save the files of each disagreement in `folder`."""
    versions: dict[str, None] = {}
    names: dict[Agreement, list[str]] = {verdict: [] for verdict in Agreement}
    not_modelled, disagreements = {}, []
    for recording, judgement in judged:
        name = recording.change.name
        versions[recording.change.kube_version] = None
        names[judgement.verdict].append(name)
        if judgement.verdict is Agreement.NOT_MODELLED:
            not_modelled[name] = judgement.error
        elif judgement.verdict is Agreement.DISAGREED:
            disagreements.append(_disagreement(recording, judgement, folder))
            progress.note(f"change {name}: a disagreement")
    counts = {verdict.value: len(each) for verdict, each in names.items()}
    ties, races = names[Agreement.TIE], names[Agreement.RACE]
    return ChangesReport(list(versions), sum(counts.values()), counts, ties, races, not_modelled, disagreements)


def _disagreement(recording: ChangeRecording, judgement: ChangeJudgement, folder: Path) -> ChangeDisagreement:
    change, real = recording.change, recording.runs[0].rest
    command = ["labctl", "simulate"]
    for part, objects in (("cluster", dump_of(recording)), ("files", change.files)):
        if objects:
            path = folder / f"{change.name}-{part}.yaml"
            data = documents.dump({"apiVersion": "v1", "kind": "List", "items": objects}).encode()
            command.append(str(DISAGREEMENT.write_or_renumber(path, data)))
    command += [f"--drain={each}" for each in change.drain] + [f"--lose={each}" for each in change.lose]
    command += [f"--helm-release={charts.RELEASE}"] if change.helm else []
    command += [f"--unreachable={each}" for each in change.unreachable]
    command.append(f"--kube-version={change.kube_version}")
    differences = {
        name: WorkloadDifference(real.get(name), model.get(name))
        for model in judgement.ends[:1]
        for name in real | model
        if real.get(name) != model.get(name)
    }
    return ChangeDisagreement(
        change.name, len(recording.runs), differences, judgement.error or None, shlex.join(command)
    )
