"""Finds and loads exercises: those that ship with labctl, and the user's own."""

import ast
import math
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Any
from zlib import crc32

from msgspec import Struct

from labctl.common.errors import InputError, LabError, suggestion
from labctl.common.paths import shipped
from labctl.common.progress import Progress
from labctl.course import usercode

REQUIRED = ("CLAIM", "do", "observe", "expect")
STEPS = ("do", "observe", "expect", "teardown")
PARTS = (
    "first steps",
    "filters",
    "scores and configuration",
    "queues and time",
    "preemption",
    "extending the scheduler",
    "challenges",
)
NO_PART = "other exercises"


class Lesson(Struct, frozen=True):
    """The parts of an exercise that can be read without running its file."""

    id: str
    path: Path
    title: str
    lesson: str  # Markdown
    claim: str
    topology: str
    part: str
    position: float  # within the part; infinite if the exercise sets none

    @property
    def rank(self) -> tuple[int, bool, str, float, str]:
        """The key that sorts lessons into teaching order. A user's own parts follow labctl's, in alphabetical order."""
        shipped_part = PARTS.index(self.part) if self.part in PARTS else len(PARTS)
        return shipped_part, self.part == NO_PART, self.part, self.position, self.id


class Questions(Struct, frozen=True):
    """A function that asks questions from a run's record alone, so that `grade` can work them out again."""

    ask: Callable[..., None]  # takes the record and an `Ask`
    in_every_version: bool

    def __call__(self, lab: Any) -> None:
        """Ask the questions now. `lab` is the `Lab` that `do` gets."""
        self.ask(lab.record, lab.ask)


def questions(*, in_every_version: bool = False) -> Callable[[Callable[..., None]], Questions]:
    """Mark a function `(seen, ask)` of an exercise as one that asks questions.

    `in_every_version` promises that every version of the exercise has asked these topics with the same answers, and
    has recorded what the function reads. `grade` then also checks them in hand-ins from other versions.
    """
    return partial(Questions, in_every_version=in_every_version)


class Exercise(Struct, frozen=True):
    """A loaded exercise: its lesson, its settings and its step functions."""

    id: str
    path: Path
    title: str
    lesson: str
    claim: str
    topology: str
    disrupts: str | None  # why `run --all` leaves it out on a cluster that others may be using
    plugins: str | None  # a file of Python plugins, which only a simulated copy of the target can load
    do: Callable[..., None]
    observe: Callable[..., None]
    expect: Callable[..., None]
    teardown: Callable[..., None]
    checks_predictions: bool  # whether a missed prediction fails the exercise even if `expect` does not check for it
    questions: list[Questions]
    numbers: Callable[..., object] | None  # makes the exercise's calls to `vary`, which it takes as its argument
    version: str  # a digest of the file

    def load_plugins(self, folder: Path, progress: Progress) -> dict[str, type]:
        if not self.plugins:
            return {}
        from labctl.course.pluginfile import plugins_in

        return plugins_in(plugin_file(self.plugins, self.path, folder, progress))


def plugin_file(name: str, exercise: Path, folder: Path, progress: Progress) -> Path:
    """Find the plugin file `name` in the user's `folder`, or else beside the exercise."""
    theirs, beside = (home / "plugins" / f"{name}.py" for home in (folder, exercise.parent))
    if usercode.imports(theirs, "labctl.plugin"):
        return theirs
    if not usercode.imports(beside, "labctl.plugin"):
        for path in filter(Path.is_file, (theirs, beside)):
            raise InputError(f"{path}:1: this file does not import labctl.plugin, so it is not run")
        line = _bindings(usercode.parse(exercise)).get("PLUGINS")
        asker = f"{exercise}:{line.lineno}: PLUGINS" if line else "The exercise"
        raise InputError(f"{asker} names {name}, but there is no {theirs}")
    if theirs.is_file():
        progress.note(f"{theirs} does not import labctl.plugin, so labctl uses {beside} instead.")
    return beside


class Broken(Struct, frozen=True):
    """An exercise whose file does not load."""

    id: str
    error: LabError


class Catalog:
    """The available exercises, by id. An exercise's file is named `ID.py` or `ID_any_words.py`.

    A file in the user's `folder` replaces a shipped exercise with the same id. A file there that does not import
    `labctl.lab` is not an exercise: it is listed in `ignored`, and never run.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        home = folder / "exercises"
        theirs = [] if usercode.is_shipped(home) else _sources(home)
        self.ignored = [path for path in theirs if not _is_exercise(path)]
        own = _by_id(sorted(set(theirs) - set(self.ignored)))
        self._files = _by_id(_sources(shipped("exercises"))) | own
        self.ids, self.own_ids = sorted(self._files), sorted(own)

    def known(self, exercise_id: str) -> str:
        """Return the id if there is such an exercise, and otherwise raise an error that suggests one."""
        if exercise_id in self._files:
            return exercise_id
        if paths := _by_id(self.ignored).get(exercise_id):
            raise InputError(f"{paths[0]}:1: this file does not import labctl.lab, so it is not run as an exercise")
        padded = exercise_id.zfill(3)
        hint = suggestion(padded, [padded] if padded in self._files else [i for i in self.ids if not i.isdigit()])
        raise InputError(f'There is no exercise "{exercise_id}"{hint}. `labctl list` shows them.')

    def lesson(self, exercise_id: str) -> Lesson:
        first, *others = self._files[self.known(exercise_id)]
        if others:
            raise InputError(f'{first} and {others[0]} both have the id "{exercise_id}". Rename one.')
        return _read(exercise_id, first, is_shipped=exercise_id not in self.own_ids)

    def lessons(self) -> tuple[list[Lesson], dict[str, str]]:
        """Return the readable lessons in teaching order, and an error message by id for each of the others."""
        read, broken = [], {}
        for exercise_id in self.ids:
            try:
                read.append(self.lesson(exercise_id))
            except InputError as error:
                broken[exercise_id] = str(error)
        return sorted(read, key=lambda lesson: lesson.rank), broken

    def teaching_order(self) -> list[str]:
        """Return every id, in the order in which the course is taken. Exercises that cannot be read come last."""
        lessons, broken = self.lessons()
        return [*(lesson.id for lesson in lessons), *broken]

    def get(self, exercise_id: str) -> Exercise:
        """Load an exercise. This runs its file."""
        return _load(self.lesson(exercise_id))

    def get_each(self, ids: Iterable[str]) -> list[Exercise | Broken]:
        found: list[Exercise | Broken] = []
        for exercise_id in ids:
            try:
                found.append(self.get(exercise_id))
            except LabError as error:
                found.append(Broken(exercise_id, error))
        return found


def _sources(folder: Path) -> list[Path]:
    return sorted(folder.glob("[!_.]*.py"))


def _is_exercise(path: Path) -> bool:
    try:
        return usercode.imports(path, "labctl.lab")
    except PermissionError:
        return False


def _by_id(paths: Iterable[Path]) -> dict[str, list[Path]]:
    files: dict[str, list[Path]] = {}
    for path in paths:
        files.setdefault(path.stem.partition("_")[0], []).append(path)
    return files


def _read(exercise_id: str, path: Path, *, is_shipped: bool) -> Lesson:
    """Read a lesson without running the file. For speed, a shipped file is parsed only up to its first function."""
    tree = usercode.parse(path, until=b"\ndef " if is_shipped else None)
    bound = _bindings(tree)
    if "*" not in bound and not is_shipped:
        _require(path, bound)
    title, _, lesson = (ast.get_docstring(tree) or exercise_id).strip().partition("\n")
    claim, topology = _text(bound.get("CLAIM"), ""), _text(bound.get("TOPOLOGY"), "pair")
    part, position = _text(bound.get("PART"), NO_PART), _position(path, bound)
    return Lesson(exercise_id, path, title, lesson.strip(), claim, topology, part, position)


def _position(path: Path, bound: Mapping[str, ast.stmt | ast.expr | ast.alias]) -> float:
    """Return the exercise's `POSITION` in its part. Without a `PART`, that name may be the author's own."""
    match bound.get("POSITION") if "PART" in bound else None:
        case None:
            return math.inf
        case ast.Constant(int() | float() as number):
            return number
        case other:
            raise InputError(f"{path}:{other.lineno}: POSITION must be a plain number, such as 2 or 2.5")


def _bindings(scope: ast.AST) -> dict[str, ast.stmt | ast.expr | ast.alias]:
    """Map each module-level name to the value or the statement that last binds it."""
    bound: dict[str, ast.stmt | ast.expr | ast.alias] = {}
    for node in ast.iter_child_nodes(scope):
        match node:
            case ast.FunctionDef(name=name) | ast.ClassDef(name=name):
                bound[name] = node
            case ast.alias():
                bound[node.asname or node.name] = node
            case ast.Assign(targets=[ast.Name(name)]) | ast.AnnAssign(target=ast.Name(name)) if node.value:
                bound[name] = node.value
            case ast.Name(name, ast.Store()):
                bound[name] = node
            case _:
                bound |= _bindings(node)
    return bound


def _text(value: ast.AST | None, default: str) -> str:
    """Return a constant's value as text, or the source code of an expression that would have to be run."""
    if isinstance(value, ast.Constant):
        return str(value.value)
    return ast.unparse(value) if isinstance(value, ast.expr) else default


def _require(path: Path, names: Iterable[str]) -> None:
    if missing := [name for name in REQUIRED if name not in names]:
        raise InputError(f"{path}:1: an exercise must define {', '.join(missing)}")


def _load(lesson: Lesson) -> Exercise:
    module = usercode.load(lesson.path)
    _require(lesson.path, vars(module))
    for name in filter(vars(module).__contains__, STEPS):
        _require_arguments(lesson.path, name, getattr(module, name))
    if not isinstance(reset := getattr(module, "RESET", {}), dict) and not hasattr(module, "teardown"):
        raise InputError(f"{lesson.path}:1: RESET must be a dict of scheduler config fields and their values")
    return Exercise(
        lesson.id,
        lesson.path,
        lesson.title,
        lesson.lesson,
        claim=str(module.CLAIM),
        topology=str(getattr(module, "TOPOLOGY", "pair")),
        disrupts=getattr(module, "DISRUPTS", None),
        plugins=getattr(module, "PLUGINS", None),
        do=module.do,
        observe=module.observe,
        expect=module.expect,
        teardown=getattr(module, "teardown", partial(_default_teardown, reset)),
        # An exercise that spells out its teardown may also have left out `check.predictions()` on purpose.
        checks_predictions=getattr(module, "CHECK_PREDICTIONS", not hasattr(module, "teardown")),
        questions=[each for each in vars(module).values() if isinstance(each, Questions)],
        numbers=getattr(module, "numbers", None),
        version=f"{crc32(b' '.join(lesson.path.read_bytes().split())):08x}",  # the same with any line endings
    )


def _default_teardown(unset: dict[str, object], lab: Any) -> None:
    """Delete what the exercise created, and undo its settings. `lab` is the `Lab` that every step gets."""
    lab.clear()
    lab.reset(**unset)


def _require_arguments(path: Path, name: str, step: Callable[..., None]) -> None:
    """Check a step's signature now, because the traceback of a call with wrong arguments has no line of the file."""
    from inspect import signature

    arguments = ("seen", "check") if name == "expect" else ("lab",)
    try:
        signature(step).bind(*arguments)
    except TypeError:
        line = _bindings(usercode.parse(path)).get(name, ast.Pass(lineno=1)).lineno
        raise InputError(f"{path}:{line}: this must be a function {name}({', '.join(arguments)})") from None
