"""The exercises that can be run: those shipped, and the user's own."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from labctl.course import usercode
from labctl.errors import InputError, suggestion
from labctl.paths import shipped

if TYPE_CHECKING:
    from labctl.course.api.lab import Lab
    from labctl.course.records.checks import Checks
    from labctl.course.records.record import Record


class Exercise(NamedTuple):
    id: str
    path: Path
    title: str
    lesson: str  # Markdown
    claim: str
    topology: str
    disrupts: str | None  # why `run --all` leaves it out on a cluster that others may be using
    plugins: str | None  # a file of Python plugins, which only a simulated copy of the target can load
    do: Callable[["Lab"], None]
    observe: Callable[["Lab"], None]
    expect: Callable[["Record", "Checks"], None]
    teardown: Callable[["Lab"], None]


class Catalog:
    """A file is `ID.py` or `ID_any_words.py`. One in the user's `folder` replaces a shipped one with its id."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._files = _by_id(shipped("exercises")) | _by_id(folder / "exercises")

    @property
    def ids(self) -> list[str]:
        return sorted(self._files)

    def known(self, exercise_id: str) -> str:
        if exercise_id not in self._files:
            padded = exercise_id.zfill(3)
            hint = suggestion(padded, [padded] if padded in self._files else [i for i in self.ids if not i.isdigit()])
            raise InputError(f'There is no exercise "{exercise_id}"{hint}. `labctl list` shows them.')
        return exercise_id

    def get(self, exercise_id: str) -> Exercise:
        first, *others = self._files[self.known(exercise_id)]
        if others:
            raise InputError(f'{first} and {others[0]} both have the id "{exercise_id}". Rename one.')
        return _read(exercise_id, first)

    def load_all(self) -> tuple[list[Exercise], dict[str, str]]:
        """The exercises that load, and the fault of each that does not."""
        loaded, broken = [], {}
        for exercise_id in self.ids:
            try:
                loaded.append(self.get(exercise_id))
            except InputError as error:
                broken[exercise_id] = str(error)
        return loaded, broken


def _by_id(folder: Path) -> dict[str, list[Path]]:
    files: dict[str, list[Path]] = {}
    for path in sorted(folder.glob("[!_.]*.py")):
        files.setdefault(path.stem.partition("_")[0], []).append(path)
    return files


def _read(exercise_id: str, path: Path) -> Exercise:
    module = usercode.load(path)
    if missing := [name for name in ("CLAIM", "do", "observe", "expect", "teardown") if not hasattr(module, name)]:
        raise InputError(f"{path}:1: an exercise must define {', '.join(missing)}")
    title, _, lesson = (module.__doc__ or exercise_id).strip().partition("\n")
    return Exercise(
        exercise_id,
        path,
        title,
        lesson.strip(),
        claim=str(module.CLAIM),
        topology=str(getattr(module, "TOPOLOGY", "pair")),
        disrupts=getattr(module, "DISRUPTS", None),
        plugins=getattr(module, "PLUGINS", None),
        do=module.do,
        observe=module.observe,
        expect=module.expect,
        teardown=module.teardown,
    )
