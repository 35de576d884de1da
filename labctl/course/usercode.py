"""Loading exercise and plugin files, and reporting their faults by file and line."""

import importlib.util
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType

from labctl.errors import InputError, LabError

_PREFIX = "labctl_file_"


@contextmanager
def blamed() -> Iterator[None]:
    """Turn an exception that passed through a loaded file into a message with the innermost such line."""
    try:
        yield
    except LabError:
        raise
    except SyntaxError as error:
        raise InputError(f"{error.filename}:{error.lineno}: SyntaxError: {error.msg}") from error
    except (Exception, SystemExit) as error:
        places = [
            f"{frame.f_code.co_filename}:{line}"
            for frame, line in traceback.walk_tb(error.__traceback__)
            if frame.f_globals.get("__name__", "").startswith(_PREFIX)
        ]
        if not places:
            raise
        raise InputError(f"{places[-1]}: {type(error).__name__}: {error}") from error


def load(path: Path) -> ModuleType:
    spec = importlib.util.spec_from_file_location(f"{_PREFIX}{path.parent.name}_{path.stem}", path)
    assert spec and spec.loader
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    with blamed():
        spec.loader.exec_module(module)
    return module


def plugins_in(path: Path) -> dict[str, type]:
    """The classes that the file defines which serve an extension point, by name."""
    from labctl.scheduler.framework.interface import points_of

    module = load(path)
    classes = [cls for cls in vars(module).values() if isinstance(cls, type) and cls.__module__ == module.__name__]
    if plugins := {cls.__name__: cls for cls in classes if points_of(cls)}:
        return plugins
    raise InputError(f"{path}:1: no class here has a plugin's method, such as filter or score")
