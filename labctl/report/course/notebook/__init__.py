"""The learner's notebook: Markdown, with its charts as SVG files beside it."""

import stat
from collections.abc import Sequence
from pathlib import Path

from labctl.common.errors import InputError
from labctl.common.paths import write_atomically
from labctl.course.learning.work import Work
from labctl.kube.encoding.documents import text
from labctl.report.course.notebook import layout, sections


def write(path: Path, done: Sequence[Work]) -> list[Path]:
    """Gives the charts' paths."""
    old = _read(path)
    if old.strip() and not layout.is_notebook(old):
        raise InputError(f"{path} is not a notebook that labctl wrote. Choose another file with --out.")
    charts: dict[str, bytes] = {}
    parts = {layout.OVERVIEW: sections.overview(done)}
    parts |= {work.exercise.id: sections.section(work, f"{path.stem}-charts", charts) for work in done}
    notes = layout.notes(old, parts)
    parts |= {each: sections.absent(each) for each in notes if each not in parts}
    for name, data in charts.items():
        (path.parent / name).parent.mkdir(parents=True, exist_ok=True)
        (path.parent / name).write_bytes(data)
    _replace(path.resolve(), layout.joined(parts, notes).encode())
    return [path.parent / name for name in charts]


def notes_in(path: Path) -> dict[str, str] | None:
    """None if the file holds something, but has none of labctl's comments."""
    old = _read(path)
    return layout.notes(old, {}) if layout.is_notebook(old) or not old.strip() else None


def _read(path: Path) -> str:
    return text(path.read_bytes(), str(path)) if path.exists() else ""


def _replace(path: Path, data: bytes) -> None:
    """A full disk or a kill leaves the old notebook whole. The file keeps its mode."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch()
    mode = stat.S_IMODE(path.stat().st_mode)
    write_atomically(path, data)
    path.chmod(mode)
