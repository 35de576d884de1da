"""Grades a class from its hand-in files. Questions, marks and checks are all worked out again."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Literal
from unicodedata import normalize

from msgspec import Struct, field
from msgspec.structs import replace

from labctl.analysis import parallel
from labctl.common.errors import InputError, LabError, as_lab_error
from labctl.course.catalog import Broken, Catalog, Exercise
from labctl.course.grading import class_list
from labctl.course.grading.recheck import Recheck, recheck
from labctl.course.learning import handins, worksheets
from labctl.course.learning.worksheets import Worksheet
from labctl.course.records.checks import judge
from labctl.course.records.record import Record

HAND_INS_PER_PROCESS = 40  # Fewer hand-ins than this do not repay starting another process.


class Mark(Struct):
    """One learner's marks for one exercise."""

    asked: int
    right: int
    missed: list[str]  # the topics of the wrong answers
    verdict: str  # the result of the run's checks: pass, fail, skip, or unknown if they could not be run
    learned: bool
    flagged: bool = False  # whether the worksheet differs from what labctl would have written
    rechecked: bool | None = None  # whether all its questions were worked out again; None if it is from `run`
    tries: int | None = None  # None if the hand-in does not say
    fixes_checked: int = field(default=0, name="fixesChecked")  # how often labctl checked their fix of a challenge
    hints: int = 0
    seed_chosen: bool | None = field(default=None, name="seedChosen")
    steps_by_labctl: int = field(default=0, name="stepsByLabctl")  # tasks and challenges that were left to labctl


class Learner(Struct):
    """One learner's marks for all the exercises in their hand-in."""

    name: str
    file: str
    written: str
    learned: int
    exercises: dict[str, Mark]
    notes: dict[str, str]


class Missed(Struct):
    """A question that some learners got wrong, with how many missed it and how many were asked."""

    exercise: str
    topic: str
    question: str  # the text that one of the learners saw; the numbers differ between learners
    missed: int
    asked: int


class Problem(Struct):
    """A hand-in that could not be read or checked, that was edited, or whose learner is in doubt."""

    kind: Literal["damaged", "doubled", "not judged", "flagged", "not listed"]
    files: list[str]
    message: str


class Grades(Struct):
    exercises: list[str]
    learners: list[Learner]
    missed: list[Missed]  # most often first
    problems: list[Problem]
    absent: list[str] = []  # the names on the class list that no hand-in has

    @property
    def complete(self) -> bool:
        """Whether every hand-in could be read, every record in them checked, and none was flagged."""
        return all(problem.kind in ("doubled", "not listed") for problem in self.problems)


class _Graded(Struct):
    learner: Learner
    questions: dict[tuple[str, str], str]  # each question's text, by exercise and topic
    runs: set[tuple[str, str, int | None]]  # each record's exercise, start and seed
    unjudged: list[str]  # why, for each record that could not be judged
    differences: list[str]  # one for each flagged exercise


def grade(
    catalog: Catalog,
    paths: Sequence[Path],
    exercises: Sequence[str] = (),
    names: Sequence[str] | None = None,
    leave_out: Sequence[Path] = (),
) -> Grades:
    """Mark the hand-ins under `paths`. If `exercises` are given, only those count. `names` is the class list."""
    exercises = list(dict.fromkeys(map(catalog.known, exercises)))
    for path in paths:
        if not (path.is_dir() or path.is_file()):
            raise InputError(f"There is no file or folder {path}")
    seen = set(map(os.path.realpath, leave_out))
    files = [path for given in paths for path in _files(given, seen)]
    if not files:
        raise InputError(f"There is no file in {', '.join(map(str, paths))}")
    marker = _Marker(catalog, exercises)
    found = [marker.graded(files[0])]  # Load the exercises once, before the worker processes start.
    with parallel.mapped(marker.graded, files[1:], len(files) // HAND_INS_PER_PROCESS) as answers:
        found += answers
    problems = [each for each in found if isinstance(each, Problem)]
    readable = [each for each in found if isinstance(each, _Graded)]
    graded = _newest_of_each_name(readable, problems)
    problems += [*_shared_work(graded), *_unjudged(readable), *_flagged(readable)]
    learners = [each.learner for each in graded]
    absent = [] if names is None else _absent(names, learners, problems)
    columns = exercises or sorted({exercise for each in learners for exercise in each.exercises})
    return Grades(columns, learners, _most_missed(graded), problems, absent)


def _files(path: Path, seen: set[str]) -> Iterator[Path]:
    """Yield the files under `path` at any depth, except hidden ones. Course platforms use a folder per learner.

    A folder that cannot be listed is yielded as if it were a file, so that the attempt to read it is reported.
    """
    if (real := os.path.realpath(path)) in seen:
        return
    seen.add(real)
    try:
        inside = sorted(path.iterdir())
    except OSError:
        yield path
        return
    for each in inside:
        if not each.name.startswith("."):
            yield from _files(each, seen)


def _shown(named: object) -> str:
    """Return printable text for a file name, which may not be UTF-8 if it came from a Windows zip file."""
    return os.fsencode(str(named)).decode(errors="replace")


class _Marker:
    def __init__(self, catalog: Catalog, only: Sequence[str]) -> None:
        self._catalog, self._only = catalog, only
        self._exercises: dict[str, Exercise | Broken] = {}

    def graded(self, path: Path) -> _Graded | Problem:
        try:
            hand_in = handins.read(path)
        except LabError as error:
            return Problem("damaged", [_shown(path)], _shown(as_lab_error(error)))
        work: dict[str, Record | Worksheet] = {run.exercise: run for run in hand_in.runs}
        work |= {sheet.record.exercise: sheet for sheet in hand_in.worksheets}
        learner = Learner(hand_in.name, _shown(path), hand_in.written, 0, {}, hand_in.notes)
        graded = _Graded(learner, {}, set(), [], [])
        for exercise_id, each in sorted(work.items()):
            if exercise_id in self._only or not self._only:
                mark = self._mark_run(each, graded) if isinstance(each, Record) else self._mark_worksheet(each, graded)
                learner.exercises[exercise_id] = mark
                learner.learned += mark.learned
        return graded

    def _mark_run(self, record: Record, graded: _Graded) -> Mark:
        graded.runs.add((record.exercise, record.started, None))
        return Mark(0, 0, [], self._verdict(record, graded.unjudged), learned=False)

    def _mark_worksheet(self, sheet: Worksheet, graded: _Graded) -> Mark:
        record, exercise = sheet.record, self._exercise(sheet.record.exercise)
        answers, differences, complete = (
            recheck(exercise, sheet) if isinstance(exercise, Exercise) else Recheck(sheet.answers, [], complete=False)
        )
        graded.runs.add((record.exercise, record.started, sheet.seed))
        graded.questions |= {(record.exercise, each.question.topic): each.question.text for each in answers}
        graded.differences += [f"{record.exercise}: {'; '.join(differences)}."] * bool(differences)
        missed = [answer.question.topic for answer in answers if not answer.right]
        verdict = self._verdict(record, graded.unjudged)
        sound = not (differences or record.skipped) and verdict in ("pass", "skip")
        return Mark(
            len(answers),
            len(answers) - len(missed),
            missed,
            verdict,
            learned=sound and worksheets.is_learned(answers, replace(record, status=verdict)),
            flagged=bool(differences),
            rechecked=complete,
            tries=sheet.tries,
            fixes_checked=sum(effort.tries for effort in record.efforts if effort.challenge),
            hints=sheet.hints,
            seed_chosen=sheet.seed_chosen,
            steps_by_labctl=sum(effort.by_labctl for effort in record.efforts),
        )

    def _exercise(self, exercise_id: str) -> Exercise | Broken:
        if exercise_id not in self._exercises:
            (self._exercises[exercise_id],) = self._catalog.get_each([exercise_id])
        return self._exercises[exercise_id]

    def _verdict(self, record: Record, unjudged: list[str]) -> str:
        exercise = self._exercise(record.exercise)
        if isinstance(exercise, Broken):
            why = str(exercise.error)
        else:
            try:
                verdict = judge(exercise, record).status
                if verdict != "skip" or record.status == "skip":
                    return verdict
                why = f"{record.exercise}: no check applies to the record, although it was stored as passed or failed"
            except LabError as error:
                why = f"{record.exercise}: {as_lab_error(error)}"
        unjudged.append(why)
        return "unknown"


def _flagged(graded: Sequence[_Graded]) -> Iterator[Problem]:
    for each in graded:
        if each.differences:
            lead = f"The hand-in of {each.learner.name} differs from what labctl would have written."
            yield Problem("flagged", [each.learner.file], "\n".join([lead, *each.differences]))


def _absent(names: Sequence[str], learners: Sequence[Learner], problems: list[Problem]) -> list[str]:
    """Return the listed names that have no hand-in, and report the hand-ins whose names are not listed."""
    absent, unlisted = class_list.compare(names, [learner.name for learner in learners])
    for learner in learners:
        if learner.name in unlisted:
            message = (
                f"{learner.name} is not on the class list, or is spelled differently there. The hand-in is marked."
            )
            problems.append(Problem("not listed", [learner.file], message))
    return absent


def _unjudged(graded: Sequence[_Graded]) -> list[Problem]:
    files: dict[str, list[str]] = defaultdict(list)
    for each in graded:
        for why in each.unjudged:
            files[why].append(each.learner.file)
    return [Problem("not judged", named, why) for why, named in files.items()]


def _newest_of_each_name(graded: Sequence[_Graded], problems: list[Problem]) -> list[_Graded]:
    by_name: dict[str, list[_Graded]] = defaultdict(list)
    for each in graded:
        by_name[normalize("NFKD", each.learner.name).casefold()].append(each)
    kept = []
    for _, same in sorted(by_name.items()):
        kept.append(newest := max(same, key=lambda each: each.learner.written))
        if len(same) > 1:
            message = f"{newest.learner.name} has {len(same)} hand-ins. The newest counts: {newest.learner.file}"
            problems.append(Problem("doubled", [each.learner.file for each in same], message))
    return kept


def _shared_work(graded: Sequence[_Graded]) -> Iterator[Problem]:
    """Report runs that appear in several learners' hand-ins, recognised by their start time and seed."""
    holders: dict[tuple[str, str, int | None], list[int]] = defaultdict(list)
    for number, each in enumerate(graded):
        for run in each.runs:
            holders[run].append(number)
    shared: dict[tuple[int, ...], list[str]] = defaultdict(list)
    for (exercise, *_), numbers in holders.items():
        if len(numbers) > 1:
            shared[tuple(numbers)].append(exercise)
    for group, exercises in sorted(shared.items()):
        message = (
            f"The same run of {' '.join(sorted(exercises))} is in the hand-ins of {len(group)} learners. Each is "
            "graded."
        )
        yield Problem("doubled", [graded[number].learner.file for number in group], message)


def _most_missed(graded: Sequence[_Graded]) -> list[Missed]:
    asked = Counter(topic for each in graded for topic in each.questions)
    texts = {topic: text for each in reversed(graded) for topic, text in each.questions.items()}
    missed = Counter(
        (exercise, topic)
        for each in graded
        for exercise, mark in each.learner.exercises.items()
        for topic in set(mark.missed)
    )
    found = [Missed(*topic, texts[topic], count, asked[topic]) for topic, count in missed.items()]
    return sorted(found, key=lambda each: (-each.missed, each.asked, each.exercise, each.topic))
