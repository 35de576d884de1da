"""Parses and runs users' exercise and plugin files, and separates errors in those files from bugs in labctl."""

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
_ARGUMENTS = ("labctl.course.api.", "labctl.kube.")  # an error here usually means a bad argument from the user
_RECORDS = "labctl.course.records."  # an error here means that `expect` asked for something not in the record


def imports(path: Path, api: str) -> bool:
    """Whether the file imports the module `api`. A file with a syntax error counts if it mentions that name."""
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
    """Parse the file without running it. With `until`, parse only the text before those bytes."""
    with _as_python(path):
        source = path.read_bytes()
        return ast.parse(source.partition(until)[0] if until else source, str(path))


def load(path: Path) -> ModuleType:
    """Run the file, and return it as a module.

    Bytecode is cached only for shipped exercises. A file saved in the last two seconds is compiled afresh, because the
    cache compares modification times in whole seconds.
    """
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
    """Report an exception from a user's file with that file's name and line, or as a bug if labctl caused it."""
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
    """Return the traceback's innermost line in a loaded file, and the frames that this line called."""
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
    """Prefix the error with the user's file and line, if labctl or the API rejected what that line asked for."""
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
    """Find where a plugin class is defined. A plugin that returned a bad value is not in any traceback."""
    for module in reversed([module for key, module in sys.modules.items() if key.startswith(_PREFIX)]):
        if isinstance(cls := vars(module).get(name), type) and cls.__module__ == module.__name__:
            path = Path(str(module.__file__))
            lines = (
                node.lineno for node in ast.walk(parse(path)) if isinstance(node, ast.ClassDef) and node.name == name
            )
            return path, next(lines, 1)
    return None


def _judged(error: BaseException, place: tuple[Path, int], inside: list[FrameType]) -> LabError:
    """Return the error as the user's mistake or as a bug in labctl, depending on where it was raised."""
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
    return Fault(error, f"It happened in `{call}`, called from {where}.")
