"""Exercise and plugin files: reading one, running one, and telling its mistakes from labctl's faults."""

import ast
import sys
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import FrameType, ModuleType

from labctl.common.errors import ApiError, Fault, InputError, LabError, NotModelled
from labctl.common.paths import shipped

_PREFIX = "labctl_file_"
_ARGUMENTS = ("labctl.course.api.", "labctl.kube.")  # where a wrong argument is first looked into
_RECORDS = "labctl.course.records."  # where `expect` asks for what a record lacks


def imports(path: Path, api: str) -> bool:
    """Whether the file imports this module of labctl's. One that is no valid Python has only to name it."""
    if not path.is_file() or b"labctl" not in (source := path.read_bytes()):
        return False
    try:
        tree = parse(path)
    except InputError:
        return api.encode() in source
    return any(name == api or name.startswith(f"{api}.") for node in ast.walk(tree) for name in _imported(node))


def _imported(node: ast.AST) -> list[str]:
    if isinstance(node, ast.ImportFrom) and not node.level:
        return [f"{node.module}.{alias.name}" for alias in node.names]
    return [alias.name for alias in node.names] if isinstance(node, ast.Import) else []


def parse(path: Path, *, until: bytes | None = None) -> ast.Module:
    """Nothing in the file is run."""
    with _as_python(path):
        source = path.read_bytes()
        return ast.parse(source.partition(until)[0] if until else source, str(path))


def load(path: Path) -> ModuleType:
    """Bytecode is cached only in labctl's own folder, and not for a file just saved: it knows only whole seconds."""
    module = ModuleType(f"{_PREFIX}{path.parent.name}_{path.stem}")
    module.__file__, sys.modules[module.__name__] = str(path), module
    with _as_python(path):
        settled = is_shipped(path) and path.stat().st_mtime < time.time() - 2
        cached = settled and SourceFileLoader(module.__name__, str(path)).get_code(module.__name__)
        code = cached or compile(path.read_bytes(), str(path), "exec")
    with blamed():
        exec(code, vars(module))
    return module


@contextmanager
def _as_python(path: Path) -> Iterator[None]:
    try:
        yield
    except SyntaxError as error:
        raise InputError(f"{path}:{error.lineno or 1}: SyntaxError: {error.msg}") from error
    except (ValueError, RecursionError, MemoryError) as error:
        raise InputError(f"{path}:1: this is not Python: {error}") from error


def is_shipped(path: Path) -> bool:
    return path.resolve().is_relative_to(shipped("exercises").resolve())


@contextmanager
def blamed() -> Iterator[None]:
    """Give an exception that passed through a loaded file the innermost such line, or call it labctl's fault."""
    try:
        yield
    except LabError as error:
        _locate(error)
        raise
    except SyntaxError as error:
        raise InputError(f"{error.filename}:{error.lineno}: SyntaxError: {error.msg}") from error
    except (Exception, SystemExit) as error:
        place, inside = _split(error)
        if not place:
            raise
        raise _judged(error, place, inside) from error


def _split(error: BaseException) -> tuple[tuple[Path, int] | None, list[FrameType]]:
    """The innermost line of a loaded file, and the frames that it called."""
    place, inside = None, list[FrameType]()
    for frame, line in traceback.walk_tb(error.__traceback__):
        if _module(frame).startswith(_PREFIX):
            place, inside = (Path(frame.f_code.co_filename), line), []
        else:
            inside.append(frame)
    return place, inside


def _module(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__", ""))


def _locate(error: LabError) -> None:
    """A refusal of what the user's own file asked for gets that file's line."""
    refused = error.status in (400, 404, 409, 422) if isinstance(error, ApiError) else isinstance(error, InputError)
    place, _ = _split(error)
    if plugin := getattr(error, "plugin", None):  # a PluginError, whose module is too heavy to import here
        place = _class_named(plugin)
    if (
        refused
        and place
        and not (isinstance(error, NotModelled) or is_shipped(place[0]) or f"{place[0]}:" in str(error))
    ):
        error.args = (f"{place[0]}:{place[1]}: {error}",)


def _class_named(name: str) -> tuple[Path, int] | None:
    """A plugin that gave a wrong answer has returned, so no traceback leads to it."""
    for module in reversed([module for key, module in sys.modules.items() if key.startswith(_PREFIX)]):
        if isinstance(cls := vars(module).get(name), type) and cls.__module__ == module.__name__:
            path = Path(str(module.__file__))
            lines = (
                node.lineno for node in ast.walk(parse(path)) if isinstance(node, ast.ClassDef) and node.name == name
            )
            return path, next(lines, 1)
    return None


def _judged(error: BaseException, place: tuple[Path, int], inside: list[FrameType]) -> LabError:
    where, what = f"{place[0]}:{place[1]}", f"{type(error).__name__}: {error}"
    ours = [frame for frame in inside if _module(frame).startswith("labctl.")]
    if all(_module(frame).startswith(_RECORDS) for frame in ours):
        return InputError(f"{where}: {what}")
    if is_shipped(place[0]):
        return Fault(error)
    call = ours[0].f_code.co_name
    if isinstance(error, TypeError | LookupError | AttributeError | ValueError) and _module(inside[-1]).startswith(
        _ARGUMENTS
    ):
        return InputError(f"{where}: `{call}` cannot use these arguments: {what}")
    return Fault(error, f"It came while `{call}` was called from {where}.")
