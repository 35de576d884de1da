"""The learner's notebook: Markdown, with its charts as SVG files beside it."""

import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from urllib.parse import quote

from labctl.course.records.record import Bars, Curves, Note, Table
from labctl.course.runner.verification import Verification
from labctl.errors import InputError
from labctl.report.course import svg
from labctl.report.wording import printable

MARK = b"<!-- Written by `labctl report`, which will write it again. Keep notes of your own in a copy. -->"


def write(path: Path, entries: Sequence[Verification]) -> list[Path]:
    """Gives the charts' paths."""
    if path.exists() and not path.read_bytes().startswith(MARK):
        raise InputError(f"{path} is not a notebook that labctl wrote. Choose another file with --out.")
    files: dict[str, bytes] = {}
    overview = [(exercise.id, exercise.title, result.status) for exercise, _, result in entries]
    blocks = ["# Scheduler lab notebook", _table(["Exercise", "Title", "Verdict"], overview)]
    for entry in entries:
        blocks += _section(entry, f"{path.stem}-charts", files)
    for name, data in {path.name: b"\n\n".join([MARK, *map(str.encode, blocks)]) + b"\n", **files}.items():
        (path.parent / name).parent.mkdir(parents=True, exist_ok=True)
        (path.parent / name).write_bytes(data)
    return [path.parent / name for name in files]


def _section(entry: Verification, charts: str, files: dict[str, bytes]) -> Iterator[str]:
    exercise, record, result = entry
    yield f"## {_plain(exercise.id)} {_plain(exercise.title)}"
    yield f"**Claim:** {_plain(exercise.claim)}"
    where = f"On {record.target}, Kubernetes {record.version}, {record.started[:10]}."
    yield f"{_plain(where)} Verdict: **{result.status}**. {_plain(result.reason or '')}".strip()
    if task := exercise.lesson.partition("## Write down")[2].partition("\n#")[0].strip():
        yield f"**To write down:** {task}"  # the lesson is Markdown already
    for number, figure in enumerate(record.figures, 1):
        yield f"### {_plain(figure.title)}"
        match figure:
            case Note():
                yield _plain(figure.text)
            case Table():
                yield _table(figure.columns, figure.rows)
            case Bars() | Curves():
                path = f"{charts}/{exercise.id}-{number}.svg"
                files[path] = svg.bars_chart(figure) if isinstance(figure, Bars) else svg.curves_chart(figure)
                yield f"![{_plain(figure.title)}]({quote(path)})"
    if result.checks:
        yield "### Checks"
        rows = [(check.name, check.status, check.expected, check.reason or check.actual) for check in result.checks]
        yield _table(["Check", "Verdict", "Expected", "Actual"], rows)


def _table(columns: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [map(_plain, columns), ["---"] * len(columns), *(map(_plain, row) for row in rows)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def _plain(text: str) -> str:
    """Text that Markdown shows as it is."""
    escaped = re.sub(r"[\\`*_\[\]<>|#&~$]|^[-+=]|(?<=^\d)[.)]", r"\\\g<0>", printable(text.strip()))
    return "<br>".join(escaped.splitlines())
