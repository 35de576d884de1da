"""Formats a class's grades for the terminal and as CSV."""

import csv
import io
import re
from collections.abc import Callable, Iterable, Sequence

from rich.console import Console
from rich.text import Text

from labctl.course.grading.marks import Grades, Learner, Mark
from labctl.report.classroom.grid import EMPTY, Cell, show_grid
from labctl.report.console import indented, table
from labctl.report.wording import printable, some

MOST_MISSED = 5
_VALUE = re.compile(r"(?i)true|false|(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*[ ./-]*\d[\d ,./-]*")
LEGEND = {
    "ran": "ran: run, with no questions answered",
    "skip": "skip: the run was skipped",
    "FAIL": "FAIL: the record fails its checks",
    "?": "?: not judged",
    "done": "done: a challenge that the learner solved",
}
FLAGGED, NOT_RECHECKED = "!", "*"
SIGNS = {
    FLAGGED: "!: flagged as edited, and marked with the questions as worked out again",
    NOT_RECHECKED: "*: not checked again, so the hand-in's own questions are trusted. It is from another version of "
    "the exercise, or the exercise has no @questions",
}
# What the grid does not show about a mark: a heading, and the count to report, if any.
EFFORTS: dict[str, Callable[[Mark], int]] = {
    "tries": lambda mark: mark.tries or 0,
    "fixes checked": lambda mark: mark.fixes_checked,
    "hints": lambda mark: mark.hints,
    "steps done by labctl": lambda mark: mark.steps_by_labctl,
}


def show(out: Console, grades: Grades) -> None:
    rows = {
        learner.name: [
            *(_cell(learner.exercises.get(each)) for each in grades.exercises),
            (str(learner.learned), "bold"),
        ]
        for learner in grades.learners
    }
    show_grid(out, "learner", [*grades.exercises, "learned"], rows)
    used = {text for cells in rows.values() for text, _ in cells}
    texts = {text.rstrip("".join(SIGNS)) for text in used}
    legend = ["2/3: right answers of those asked", *(words for text, words in LEGEND.items() if text in texts)]
    out.print("; ".join(legend), style="dim")
    for sign, words in SIGNS.items():
        if any(text.endswith(sign) for text in used):
            out.print(words, style="dim")
    if grades.absent:
        out.print(f"\nHanded in nothing ({len(grades.absent)})", style="bold")
        out.print(indented("; ".join(grades.absent), "  "))
    if efforts := [f"  {learner.name}: {told}" for learner in grades.learners if (told := _effort(learner))]:
        out.print("\nHow they worked", style="bold")
        out.print(Text("\n".join(efforts)), soft_wrap=True)
    if grades.missed:
        out.print("\nMost often missed", style="bold")
        missed = [
            (each.exercise, f"{each.topic}: {each.question}", f"{each.missed} of {each.asked}")
            for each in grades.missed[:MOST_MISSED]
        ]
        out.print(table(["id", "question (one learner's version)", "missed"], missed))


def show_problems(out: Console, grades: Grades) -> None:
    out.print("\n" * bool(grades.problems), end="")
    for problem in grades.problems:
        files = "" if problem.kind == "damaged" else f"\nIn {some(problem.files, 5)}"
        out.print(indented(problem.message + files, Text(f"{problem.kind.capitalize()}: ", "yellow")))


def _effort(learner: Learner) -> str:
    """Describe the exercises that took a learner more than one try, or help, or a seed of their choice."""
    parts = []
    for heading, count in EFFORTS.items():
        usual = int(heading in ("tries", "fixes checked"))
        if found := [f"{count(mark)} in {each}" for each, mark in learner.exercises.items() if count(mark) > usual]:
            parts.append(f"{heading}: {', '.join(found)}")
    if chosen := [each for each, mark in learner.exercises.items() if mark.seed_chosen]:
        parts.append(f"chose the seed in {', '.join(chosen)}")
    return "; ".join(parts)


def _cell(mark: Mark | None) -> Cell:
    if mark is None:
        return EMPTY
    text, style = _result(mark)
    if mark.flagged:
        return text + FLAGGED, "bold red"
    return text + NOT_RECHECKED * (mark.rechecked is False), style


def _result(mark: Mark) -> Cell:
    if mark.verdict in ("fail", "unknown"):
        return ("FAIL" if mark.verdict == "fail" else "?", "bold red")
    if not mark.asked:
        return ("done", "green") if mark.learned else ("ran" if mark.verdict == "pass" else "skip", "dim")
    return (f"{mark.right}/{mark.asked}", "green" if mark.learned else "yellow")


def learners_csv(grades: Grades) -> bytes:
    """Return a CSV with a row for each learner. Scores are percentages, since a spreadsheet reads 2/3 as a date."""
    columns = ["name", "learned", "right", "asked", *(f"exercise {each} %" for each in grades.exercises), "missed"]
    columns += ["handed in", "flagged", "not checked again", "chose the seed", *EFFORTS]
    absent = [Learner(name, "", "", 0, {}, {}) for name in grades.absent]
    return _csv(columns, (_row(learner, grades.exercises) for learner in [*grades.learners, *absent]))


def missed_csv(grades: Grades) -> bytes:
    """Return a CSV of the questions that learners answered wrongly."""
    rows = ([each.exercise, each.topic, each.question, each.missed, each.asked] for each in grades.missed)
    return _csv(["exercise", "topic", "question", "missed", "asked"], rows)


def _row(learner: Learner, exercises: Sequence[str]) -> list[str | int]:
    marks = learner.exercises

    def ids(holds: Callable[[Mark], bool | None]) -> str:
        return " ".join(each for each, mark in marks.items() if holds(mark))

    return [
        learner.name,
        learner.learned,
        sum(mark.right for mark in marks.values()),
        sum(mark.asked for mark in marks.values()),
        *(_score(marks[each]) if each in marks else "" for each in exercises),
        "; ".join(f"{topic} ({each})" for each, mark in marks.items() for topic in mark.missed),
        "yes" if learner.file else "no",
        ids(lambda mark: mark.flagged),
        ids(lambda mark: mark.rechecked is False),
        ids(lambda mark: mark.seed_chosen),
        *(sum(map(count, marks.values())) for count in EFFORTS.values()),
    ]


def _score(mark: Mark) -> str | int:
    if mark.flagged or mark.verdict == "unknown":
        return "flagged" if mark.flagged else "not judged"
    if mark.asked and mark.verdict != "fail":
        return 100 * mark.right // mark.asked
    return 100 if mark.learned else _result(mark)[0]


def _csv(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> bytes:
    text = io.StringIO()
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerows([_as_text(cell) if isinstance(cell, str) else cell for cell in row] for row in (columns, *rows))
    written = text.getvalue()
    return written.encode("ascii" if written.isascii() else "utf-8-sig")  # Excel needs a BOM to read UTF-8.


def _as_text(cell: str) -> str:
    """Prefix an apostrophe to text that a spreadsheet would otherwise read as a formula, a number or a date."""
    cell = printable(cell)
    return f"'{cell}" if cell and (not cell[0].isalpha() or _VALUE.fullmatch(cell)) else cell
