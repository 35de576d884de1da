"""Runs a conformance test: gets the real scheduler's answers, compares the simulator's, and saves each disagreement."""

from collections import Counter
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from labctl.analysis.inputs import snapshot_file
from labctl.analysis.prediction import Plugins
from labctl.common.errors import InputError
from labctl.common.progress import Progress
from labctl.common.writing import OutputKind, starts_with
from labctl.conform import cases, generate
from labctl.conform.cases import DecisionRecording
from labctl.conform.generate import devices
from labctl.conform.judge import Difference, Judgement, RealOutcome, judge, snapshot_of
from labctl.kube.encoding import documents
from labctl.kube.objects.kinds import key
from labctl.kube.versions.releases import Release
from labctl.targets.local.binaries import Own

CLAIMS_EVERY = 16  # one in this many cases or changes is about devices, from 1.34
RECORDING = cases.recording_output("a recording of decisions", "case")
DISAGREEMENT = OutputKind("a saved disagreement", starts_with(rb"# differs in: "))


class Disagreement(Struct, frozen=True):
    """A pod on which the real scheduler and the simulator (`model`) disagree.

    `file` is a snapshot that reproduces it.
    """

    case: str
    pod: str
    what: str
    real: Any
    model: Any
    file: str


class DecisionsReport(Struct, frozen=True, rename="camel"):
    """The totals of a conformance run. A pod that is not modelled counts in `outcomes`, but not in `decisions`."""

    kube_versions: list[str]
    cases: int
    decisions: int
    in_sequences: int
    outcomes: dict[str, int]
    disagreements: list[Disagreement]


def ask_real(
    release: Release,
    seed: int,
    count: int,
    progress: Progress,
    record: Path | None = None,
    own: Own | None = None,
    *,
    claims: bool = False,
) -> Generator[DecisionRecording, None, None]:
    """Generate cases and yield the real scheduler's answers. Closing the generator stops the control plane.

    With `claims`, pods claim devices in every case. The `record` file is written after the last case.
    """
    from labctl.conform.real import real_scheduler

    with (
        recorder(record, RECORDING) as keep,
        real_scheduler(release, progress, own) as real,
        progress.counting("cases", count) as advance,
    ):
        for number in range(count):
            make = devices.case if has_claims(release, number, claims) else generate.case
            keep(recording := real.ask(make(release, seed, number)))
            yield recording
            advance(1)


def conform(
    recordings: Iterable[DecisionRecording], folder: Path, progress: Progress, plugins: Plugins = None
) -> DecisionsReport:
    versions: Counter[str] = Counter()
    outcomes = Counter(dict.fromkeys(RealOutcome, 0))
    in_sequences = 0
    disagreements = []
    for recording in recordings:
        case = recording.case
        versions[case.kube_version] += 1
        for verdict in judge(recording, plugins):
            outcomes[verdict.outcome] += 1
            in_sequences += case.sequence and verdict.outcome is not RealOutcome.NOT_MODELLED
            if difference := verdict.difference:
                file = _save(recording, verdict, difference, folder)
                disagreements.append(Disagreement(case.name, key(verdict.pod), *difference, str(file)))
                progress.note(f"case {case.name}, pod {key(verdict.pod)}: a disagreement on {difference.what}")
    decisions = outcomes.total() - outcomes[RealOutcome.NOT_MODELLED]
    counts = {outcome.value: count for outcome, count in outcomes.items()}
    return DecisionsReport(list(versions), versions.total(), decisions, in_sequences, counts, disagreements)


def has_claims(release: Release, number: int, always: bool) -> bool:
    """Whether the pods of the case or change with this number claim devices."""
    return always or (release.has_device_api and number % CLAIMS_EVERY == CLAIMS_EVERY - 1)


@contextmanager
def recorder(record: Path | None, kind: OutputKind) -> Iterator[Callable[[Struct], None]]:
    """Yield a function that collects recordings, and write them to the --record file if the block runs to its end.

    A path that cannot be written is refused before the long run, rather than after it.
    """
    if record is None:
        yield lambda _: None
        return
    if not record.parent.is_dir():
        raise InputError(f"cannot write {record}: there is no folder {record.parent}")
    kind.check(record)
    kept: list[Struct] = []
    yield kept.append
    kind.write(record, cases.encode(kept))


def _save(recording: DecisionRecording, verdict: Judgement, difference: Difference, folder: Path) -> Path:
    """Save a snapshot whose only pending pod is the one in dispute, with the real scheduler's answer in a comment."""
    earlier = [pod | {"spec": pod["spec"] | {"nodeName": node}} for pod, node in verdict.placed]
    snapshot = snapshot_of(recording.case, [*earlier, verdict.pod])
    path = folder / f"{recording.case.name}-{verdict.pod['metadata']['name']}.yaml"
    notes = {"differs in": difference.what, "model": difference.model, "real": recording.answers[key(verdict.pod)]}
    comment = "".join(f"# {name}: {msgspec.json.encode(value).decode()}\n" for name, value in notes.items())
    saved = snapshot_file.saved(snapshot.objects, snapshot.config, snapshot.release.version)
    return DISAGREEMENT.write_or_renumber(path, (comment + documents.dump(saved)).encode())
