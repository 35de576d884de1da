"""Loads a user's file of scheduler plugins, and reports by line any method that the scheduler would never call."""

import ast
import inspect
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from labctl.common.errors import InputError, suggestion
from labctl.course import usercode
from labctl.scheduler.framework.interface import HELPERS, points_of, serves
from labctl.scheduler.framework.user import USER_METHODS

SETTLE_TIME = 0.1  # seconds for which a saved file must stay unchanged before it is read


def plugins_in(path: Path) -> dict[str, type]:
    """Run the file, and return its classes that implement an extension point, by name."""
    if not path.is_file():
        raise InputError(f"There is no file {path}")
    if path.suffix != ".py":  # A syntax error would quote the file, which might hold secrets.
        raise InputError(f"{path} is not a plugin file: its name must end in .py")
    tree, module = usercode.parse(path), usercode.load(path)
    classes = {
        cls.__name__: cls
        for cls in vars(module).values()
        if isinstance(cls, type) and cls.__module__ == module.__name__
    }
    mentioned = {_mention(node) for node in ast.walk(tree)}
    called = {node.attr for node in ast.walk(tree) if isinstance(node, ast.Attribute) and not _is_inherited(node)}
    for cls in classes.values():
        if helpers := {name for name in called & USER_METHODS.keys() if hasattr(cls, name) and not _fits(cls, name)}:
            setattr(cls, HELPERS, helpers)
        elif hasattr(cls, HELPERS):  # inherited from its base class
            setattr(cls, HELPERS, ())
    for node in tree.body:
        if isinstance(node, ast.ClassDef) and node.name in classes:
            for line, fault in _faults(node, classes[node.name], mentioned):
                raise InputError(f"{path}:{line}: {node.name}.{fault}")
        elif isinstance(node, ast.FunctionDef) and node.name in USER_METHODS.keys() - mentioned:
            raise InputError(f"{path}:{node.lineno}: {node.name} would never be called. Put it in a class.")
    if plugins := {name: cls for name, cls in classes.items() if points_of(cls) and not name.startswith("_")}:
        return plugins
    raise InputError(f"{path}:1: no class here has a plugin's method, such as filter_node or score_node")


class Saves:
    """Detects when one of some files is saved, added or removed. Create it before they are first read."""

    def __init__(self, paths: Callable[[], Iterable[Path]]) -> None:
        self._paths = paths
        self._read = self._seen = self._stamp()
        self._seen_at = 0.0

    def happened(self) -> bool:
        """Whether a file has changed and then stayed the same briefly. An editor may write it in several steps."""
        if (stamp := self._stamp()) != self._seen:
            self._seen, self._seen_at = stamp, time.monotonic()
        if stamp == self._read or time.monotonic() - self._seen_at < SETTLE_TIME:
            return False
        self._read = stamp
        return True

    def _stamp(self) -> dict[Path, tuple[int, ...]]:
        stamps: dict[Path, tuple[int, ...]] = {}
        for path in self._paths():
            with suppress(OSError):
                found = path.stat()
                stamps[path] = found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns
        return stamps


def _mention(node: ast.AST) -> object:
    match node:
        case ast.Attribute(attr=name) | ast.Name(id=name) | ast.Constant(value=str(name)):
            return name
    return None


def _is_inherited(node: ast.Attribute) -> bool:
    match node.value:
        case ast.Call(func=ast.Name(id="super")):
            return True
    return False


def _fits(cls: type, name: str) -> bool:
    """Whether the class's method `name` accepts the arguments that the scheduler passes to it."""
    needs_self = inspect.isfunction(inspect.getattr_static(cls, name))
    try:
        inspect.signature(getattr(cls, name)).bind(*["self"] * needs_self, *USER_METHODS[name].split())
    except (TypeError, ValueError):
        return False
    return True


def _faults(node: ast.ClassDef, cls: type, mentioned: set[object]) -> Iterator[tuple[int, str]]:
    """Yield the line and the description of each mistake in a plugin class.

    `mentioned` holds every name that the file uses. A class that the file uses and that is not a plugin is a helper,
    and its methods are not checked.
    """
    is_helper = not points_of(cls) and node.name in mentioned
    for method in node.body:
        if not isinstance(method, ast.FunctionDef | ast.AsyncFunctionDef):
            continue
        name = method.name
        if name in ("_init_", "__int__", "init") and name not in mentioned and not is_helper:
            yield method.lineno, f'{name} would never be called (did you mean "__init__"?)'
        elif name in USER_METHODS and serves(cls, name) and not is_helper:
            yield from ((method.lineno, f"{name} {why}") for why in _unusable(cls, name, mentioned))
        elif name == "bind" and name not in mentioned:
            yield method.lineno, "bind would never be called: labctl binds pods itself. Use pre_bind."
        elif not (name.startswith("_") or name in mentioned or is_helper):
            hint = suggestion(name, USER_METHODS) or f". A plugin's methods are {', '.join(USER_METHODS)}."
            yield method.lineno, f"{name} is not a plugin's method, and nothing calls it{hint}"
    weight = getattr(cls, "weight", 1)
    if "score" in points_of(cls) and not (type(weight) is int and weight > 0):
        yield node.lineno, f"weight must be a whole number above 0, not {weight!r}"


def _unusable(cls: type, name: str, mentioned: set[object]) -> Iterator[str]:
    """Yield each reason that the scheduler could not call this plugin method."""
    if inspect.iscoroutinefunction(getattr(cls, name)):
        yield "would never be run: remove `async`"
    if name.endswith("_node") and serves(cls, many := name.removesuffix("_node")) and name not in mentioned:
        yield f"would never be called, since the class has {many} too. Keep one of them."
    if name in ("pre_score", "normalize_score") and "score" not in points_of(cls) and cls.__name__ not in mentioned:
        yield "would never be called, since the class has neither score nor score_node"
    if not _fits(cls, name):
        yield f"must take (self, {', '.join(USER_METHODS[name].split())})"
