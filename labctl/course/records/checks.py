"""The checks that an exercise's `expect` step makes, and the result that they add up to."""

from typing import Any, Literal

import msgspec

from labctl.common.errors import InputError
from labctl.course import usercode
from labctl.course.catalog import Exercise
from labctl.course.records import expected
from labctl.course.records.comparison import compare_up_to_ties
from labctl.course.records.record import ChallengeResult, Placement, Record, as_text
from labctl.kube.versions import releases

CheckResult = Literal["pass", "fail", "skip"]


class Check(msgspec.Struct):
    """The result of one named check. `reason` says why it was skipped."""

    name: str
    status: CheckResult
    expected: str
    actual: str
    reason: str | None = None
    diff: str | None = None


class ExerciseResult(msgspec.Struct):
    """The overall result of one exercise on one target, with all its checks."""

    id: str
    title: str
    target: str
    version: str
    status: CheckResult
    checks: list[Check]
    reason: str | None = None
    record: str | None = None  # the path of the run record
    finding: str | None = None  # only if it passed
    release: str | None = None  # the simulated release that made the predictions


class Checks:
    """The `check` argument of an exercise's `expect` step. Each method adds one or more named checks to `made`."""

    def __init__(self, record: Record, recording: expected.ExpectedOutputs | None) -> None:
        self._record, self._recording = record, recording
        self.made: list[Check] = []
        self.predictions_checked = False
        self.outputs: dict[str, Any] = {}  # the values passed to `real`, which --record-expected stores

    def that(self, name: str, holds: bool, *, expected: object, actual: object) -> None:
        self.made.append(Check(name, "pass" if holds else "fail", as_text(expected), as_text(actual)))

    def equal(self, name: str, actual: object, expected: object) -> None:
        actual, expected = _plain(actual), _plain(expected)
        self.that(name, actual == expected, expected=expected, actual=actual)
        if actual != expected and isinstance(expected, dict | list):
            self.made[-1].diff = _diff(expected, actual)

    def predicted(self, name: str, actual: object, expected: object) -> None:
        """Like `equal`, for a value that the simulator predicts.

        If the simulator has not been verified against the target's Kubernetes release, a mismatch is shown as a skip.
        """
        self.equal(name, actual, expected)
        if self.made[-1].status == "fail" and not _is_proved(self._record):
            miss = self.made[-1]
            miss.status = "skip"
            miss.reason = f"expected {miss.expected}, got {miss.actual}; but {self._record.version} is not proved"

    def skip(self, name: str, reason: str) -> None:
        self.made.append(Check(name, "skip", "", "", reason))

    def real(self, name: str, actual: object, *, wording: bool = False, topology: bool = False) -> None:
        """Check that `actual` equals the value that was recorded from a real scheduler for this check.

        Pass `wording` if the value can change between patch releases, and `topology` if it depends on the nodes. The
        check is skipped where the recording does not apply.
        """
        self.outputs[name] = _plain(actual)
        record, recording = self._record, self._recording
        if record.varied:
            self.skip(name, "a real scheduler's output is recorded only for the numbers that `run` uses")
        elif recording is None or name not in recording.outputs:
            self.skip(name, f"no output of a real {record.release} scheduler is recorded for this check")
        elif topology and (record.topology is None or record.topology != recording.topology):
            self.skip(name, f"this value is recorded only for the nodes of the topology {recording.topology}")
        elif wording and record.version != recording.version:
            self.skip(name, _other_wording(record))
        else:
            self.predicted(name, actual, recording.outputs[name])

    def restarted(self, name: str, first: str, second: str) -> None:
        """Check that different scheduler processes ran after these two `lab.configure` calls."""
        distinct = set(self._record.restarts[first].processes).isdisjoint(self._record.restarts[second].processes)
        self.that(name, distinct, expected="two processes", actual="two processes" if distinct else "one process")

    def same_up_to_ties(self, name: str, first: str, second: str) -> None:
        """Check that two placements of one workload are the same, or first differ where nodes had the same score."""
        one, other = self._record.placements[first], self._record.placements[second]
        if one.prediction and other.prediction:
            found = compare_up_to_ties(one, other)
            self.that(name, found.same, expected="no difference, or a first one at a tie", actual=found.explanation)
        else:
            self.skip(name, f"not modelled: {one.unmodelled or other.unmodelled}")

    def readings(self) -> None:
        """Check that each value that `lab.read` found in the Kubernetes source matches the simulator's."""
        for label, reading in self._record.readings.items():
            name = f"{label}: the source agrees with the model"
            if self._record.read_another_release:
                self.skip(name, self._record.both_releases)
            elif compared := {what: cited for what, cited in reading.items() if cited.modelled}:
                self.predicted(
                    name, {k: c.value for k, c in compared.items()}, {k: c.modelled for k, c in compared.items()}
                )
            else:
                self.skip(name, "there was no --source to cite")

    def predictions(self) -> None:
        """Check that each placement is one that the simulator could have made, with the same victims and messages."""
        self.predictions_checked = True
        for label, placement in self._record.placements.items():
            self._prediction(f"{label}: the prediction holds", placement)
            self._messages(f"{label}: the refusal is worded as predicted", placement)

    def _prediction(self, name: str, seen: Placement) -> None:
        if not (predicted := seen.prediction):
            self.skip(name, f"not modelled: {seen.unmodelled}")
            return
        wanted, found = [f"{sum(predicted.counts.values())} placed"], [f"{seen.placed} placed"]
        if predicted.sampled:
            wanted.append(f"feasibleNodes {sorted(set(predicted.feasible))}")
            found.append(f"feasibleNodes {seen.feasible}")
        elif seen.placed:
            strays = [f"{pod.name} on {pod.node}, not on {as_text(pod.best)}" for pod in seen.strays]
            wanted.append("each on a best node")
            found.append(strays[0] if strays else wanted[-1])
        if predicted.victims or seen.victims:
            wanted.append(f"evicting {as_text(predicted.victims)}")
            found.append(f"evicting {as_text(seen.victims)}")
        self.predicted(name, ", ".join(found), ", ".join(wanted))

    def _messages(self, name: str, seen: Placement) -> None:
        if not (seen.prediction and seen.prediction.messages):
            return
        if _is_proved(self._record) and not self._record.exactly_modelled:
            self.skip(name, _other_wording(self._record))
        else:
            messages = sorted({pod.message or "" for pod in seen.pending})
            self.predicted(name, "\n".join(messages), "\n".join(seen.prediction.messages))


def judge(exercise: Exercise, record: Record) -> ExerciseResult:
    """Run an exercise's checks on a record. It passes if at least one check passed and none failed."""
    closest = releases.nearest(record.release).closest_proved.name
    checks = _expect(exercise, record, expected.read(exercise, record.release) or expected.read(exercise, closest)).made
    statuses = {check.status for check in checks}
    status: CheckResult = "fail" if "fail" in statuses else "pass" if "pass" in statuses else "skip"
    reason = (record.skipped or "no check applied") if status == "skip" else None
    finding = (record.finding or exercise.claim) if status == "pass" else None
    return ExerciseResult(
        exercise.id,
        exercise.title,
        record.target,
        record.version,
        status,
        checks,
        reason,
        finding=finding,
        release=record.release,
    )


def recording_of(exercise: Exercise, record: Record) -> expected.ExpectedOutputs | None:
    """Return the values to store as expected outputs, or None if there are none or if any check fails."""
    checks = _expect(exercise, record, None)
    if not checks.outputs or any(check.status == "fail" for check in checks.made):
        return None
    return expected.ExpectedOutputs(record.version, record.topology, checks.outputs)


def _expect(exercise: Exercise, record: Record, recording: expected.ExpectedOutputs | None) -> Checks:
    checks = Checks(record, recording)
    try:
        if not record.skipped:
            if record.challenge:
                _check_challenge(checks, record.challenge)
            with usercode.blamed():
                exercise.expect(record, checks)
            if not checks.predictions_checked:
                checks.made += _default_checks(exercise, record, checks.made)
    except InputError as error:
        checks.that("the record has what `expect` needs", False, expected="no error", actual=str(error))
    return checks


def _check_challenge(checks: Checks, result: ChallengeResult) -> None:
    before, after = result.before, result.after
    checks.that("the goal is not met at the start", bool(before), expected="a problem", actual=before or None)
    checks.that("the fix meets the goal, within the rules", not after, expected="no problem", actual=after or None)


def _default_checks(exercise: Exercise, record: Record, own: list[Check]) -> list[Check]:
    """Check the predictions of an exercise whose `expect` made the checks `own` and did not check them.

    A missed prediction is always reported. Predictions that hold are not enough for an exercise to pass.
    """
    checks = Checks(record, None)
    checks.predictions()
    misses = [check for check in checks.made if check.status == "fail"]
    if exercise.checks_predictions:
        return checks.made if any(check.status != "skip" for check in own) else misses
    for miss in misses:
        miss.status = "skip"
        miss.reason = f"expected {miss.expected}, got {miss.actual}; this would fail with CHECK_PREDICTIONS = True"
    return misses


def _is_proved(record: Record) -> bool:
    return releases.nearest(record.version).proved


def _other_wording(record: Record) -> str:
    return f"this value can change between patch releases, and is not known for {record.version}"


def _plain(value: object) -> Any:
    """Return the value after a round trip through JSON, so that a tuple equals a list."""
    return msgspec.json.decode(msgspec.json.encode(value))


def _diff(wanted: object, actual: object) -> str:
    from difflib import unified_diff

    old, new = (msgspec.json.format(msgspec.json.encode(side, order="sorted")).decode() for side in (wanted, actual))
    return "\n".join(unified_diff(old.splitlines(), new.splitlines(), "expected", "actual", lineterm=""))
