"""The learner's notebook: Markdown, with its charts as SVG files beside it."""

from collections.abc import Sequence
from pathlib import Path

from labctl.common.writing import OutputKind, is_stream
from labctl.course.learning.work import Work
from labctl.kube.encoding.documents import text
from labctl.report.course.notebook import layout, sections
from labctl.report.outputs import CHART

NOTEBOOK = OutputKind("a notebook", lambda path: notes_in(path) is not None)


def write(path: Path, done: Sequence[Work]) -> list[Path]:
    """Write the notebook, keeping the learner's own notes, and return the paths of its charts."""
    NOTEBOOK.check(path)
    old = "" if is_stream(path) else _read(path)
    charts: dict[str, bytes] = {}
    parts = {layout.OVERVIEW: sections.overview(done)}
    parts |= {work.exercise.id: sections.section(work, f"{path.stem}-charts", charts) for work in done}
    notes = layout.notes(old, parts)
    parts |= {each: sections.absent(each) for each in notes if each not in parts}
    files = {} if is_stream(path) else {path.parent / name: data for name, data in charts.items()}
    CHART.write_all(files)
    NOTEBOOK.write(path, layout.joined(parts, notes).encode())
    return list(files)


def notes_in(path: Path) -> dict[str, str] | None:
    """Return the learner's notes by exercise, or None if the file has content but is not a labctl notebook."""
    old = _read(path)
    return layout.notes(old, {}) if layout.is_notebook(old) or not old.strip() else None


def _read(path: Path) -> str:
    return text(path.read_bytes(), str(path)) if path.exists() else ""
