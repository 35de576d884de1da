"""Formats a class's grades for the terminal and as CSV."""

import csv
import io
import re
from collections.abc import Iterable, Sequence

from rich.console import Console
from rich.text import Text

from labctl.course.learning.grading import Grades, Learner, Mark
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
    legend = ["2/3: right answers of those asked", *(words for text, words in LEGEND.items() if text in used)]
    out.print("; ".join(legend), style="dim")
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


def _cell(mark: Mark | None) -> Cell:
    if mark is None:
        return EMPTY
    if mark.verdict in ("fail", "unknown"):
        return ("FAIL" if mark.verdict == "fail" else "?", "bold red")
    if not mark.asked:
        return ("ran" if mark.verdict == "pass" else "skip", "dim")
    return (f"{mark.right}/{mark.asked}", "green" if mark.learned else "yellow")


def learners_csv(grades: Grades) -> bytes:
    """Return a CSV with a row for each learner. Scores are percentages, since a spreadsheet reads 2/3 as a date."""
    columns = ["name", "learned", "right", "asked", *(f"exercise {each} %" for each in grades.exercises), "missed"]
    return _csv(columns, (_row(learner, grades.exercises) for learner in grades.learners))


def missed_csv(grades: Grades) -> bytes:
    """Return a CSV of the questions that learners answered wrongly."""
    rows = ([each.exercise, each.topic, each.question, each.missed, each.asked] for each in grades.missed)
    return _csv(["exercise", "topic", "question", "missed", "asked"], rows)


def _row(learner: Learner, exercises: Sequence[str]) -> list[str | int]:
    def score(mark: Mark | None) -> str | int:
        if mark and mark.verdict == "unknown":
            return "not judged"
        if mark and mark.asked and mark.verdict != "fail":
            return 100 * mark.right // mark.asked
        text, _ = _cell(mark)
        return text if mark else ""

    marks = learner.exercises
    totals = [sum(mark.right for mark in marks.values()), sum(mark.asked for mark in marks.values())]
    missed = "; ".join(f"{topic} ({each})" for each, mark in marks.items() for topic in mark.missed)
    return [learner.name, learner.learned, *totals, *(score(marks.get(each)) for each in exercises), missed]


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
