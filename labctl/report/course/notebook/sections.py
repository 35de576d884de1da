"""The Markdown that labctl writes into the notebook: the overview, and a section for each exercise."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from urllib.parse import quote

from labctl.course.catalog import Exercise
from labctl.course.learning.questions import Answer
from labctl.course.learning.work import Work
from labctl.course.learning.worksheets import Worksheet
from labctl.course.records.record import Note, TableFigure
from labctl.report.course import svg
from labctl.report.wording import counted, printable


def overview(done: Sequence[Work]) -> str:
    rows = [(work.exercise.id, work.exercise.title, _score(work.worksheet), work.result.status) for work in done]
    return "# Scheduler lab notebook\n\n" + _table(["Exercise", "Title", "Right answers", "Verdict"], rows)


def section(work: Work, charts: str, files: dict[str, bytes]) -> str:
    """Return one exercise's section, and add its SVG charts to `files`, with paths in the folder `charts`."""
    return "\n\n".join([*_observed(work, charts, files), *_predicted(work.worksheet), *_to_write(work.exercise)])


def absent(exercise_id: str) -> str:
    """Return the section for an exercise that has notes from the learner but no run record."""
    return f"## {_plain(exercise_id)}\n\nThis report has no record of this exercise."


def _score(worksheet: Worksheet | None) -> str:
    if not worksheet:
        return "not asked"
    for effort in worksheet.record.efforts:
        if effort.challenge:
            return "solved by labctl" if effort.by_labctl else f"solved with {counted(worksheet.hints, 'hint')}"
    right = sum(answer.right for answer in worksheet.answers)
    return f"{right} of {len(worksheet.answers)}" + ", learned" * worksheet.learned


def _predicted(worksheet: Worksheet | None) -> Iterator[str]:
    if worksheet and worksheet.answers:
        yield f"### Your predictions: {_score(worksheet)}"
        yield _table(["Question", "You said", "Mark", "Answer"], map(_marked, worksheet.answers))


def _marked(answer: Answer) -> list[str]:
    question = answer.question
    given = question.lettered.get(answer.given.lower(), answer.given)
    return [
        question.text,
        given,
        "right" if answer.right else "wrong",
        "\n".join(filter(None, [" or ".join(question.accepted), question.why_wrong(answer.given), question.why])),
    ]


def _to_write(exercise: Exercise) -> Iterator[str]:
    yield "### Your notes"
    if task := exercise.lesson.partition("## Write down")[2].partition("\n#")[0].strip():
        yield f"**To write down:** {task}"  # the lesson is Markdown already


def _observed(work: Work, charts: str, files: dict[str, bytes]) -> Iterator[str]:
    exercise, _, record, result = work
    yield f"## {_plain(exercise.id)} {_plain(exercise.title)}"
    yield f"**Claim:** {_plain(exercise.claim)}"
    where = f"On {record.target}, Kubernetes {record.version}, {record.started[:10]}."
    yield f"{_plain(where)} Verdict: **{result.status}**. {_plain(result.reason or '')}".strip()
    for number, figure in enumerate(record.figures, 1):
        yield f"### {_plain(figure.title)}"
        match figure:
            case Note():
                yield _plain(figure.text)
            case TableFigure():
                yield _table(figure.columns, figure.rows)
            case _:
                path = f"{charts}/{exercise.id}-{number}.svg"
                files[path] = svg.chart(figure)
                yield f"![{_plain(figure.title)}]({quote(path)})"
    if result.checks:
        yield "### Checks"
        rows = [(check.name, check.status, check.expected, check.reason or check.actual) for check in result.checks]
        yield _table(["Check", "Verdict", "Expected", "Actual"], rows)


def _table(columns: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [map(_plain, columns), ["---"] * len(columns), *(map(_plain, row) for row in rows)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


@lru_cache(maxsize=1024)
def _plain(text: str) -> str:
    """Escape text so that Markdown shows it literally."""
    escaped = re.sub(r"[\\`*_\[\]<>|#&~$]|^[-+=]|(?<=^\d)[.)]", r"\\\g<0>", printable(text.strip()))
    return "<br>".join(escaped.splitlines())
