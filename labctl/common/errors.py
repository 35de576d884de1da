"""The failures that a user is told about in one message, each with its exit code."""

from collections.abc import Iterable


class LabError(Exception):
    """The message is plain text. It names the cause and, where there is one, the cure."""

    exit_code = 3
    tracebacks = False  # --debug sets this


class InputError(LabError):
    """Bad usage or input. Nothing was changed."""

    exit_code = 2


class NotModelled(InputError):
    """The answer depends on something that the model does not cover."""

    def __init__(self, cause: str) -> None:
        super().__init__(f"not modelled: {cause}")
        self.cause = cause


class NotOurs(InputError):
    """An exercise's change would replace a value that someone else has set."""


class TargetError(LabError):
    """A host or the API failed, or did not reach the wanted state in time."""


class Overdue(TargetError):
    """What labctl waited for did not happen in time."""


class ApiError(TargetError):
    """The API server answered, and refused."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class Fault(LabError):
    """A bug in labctl itself."""

    exit_code = 4

    def __init__(self, error: BaseException, context: str = "") -> None:
        cure = "" if self.tracebacks else "Add --debug for the traceback."
        lines = [f"a fault inside labctl: {type(error).__name__}: {error}", context, cure]
        super().__init__("\n".join(filter(None, lines)))


def told(error: Exception) -> LabError:
    """Any exception, as the user is told of it. With --debug, this prints its traceback."""
    if LabError.tracebacks:
        import traceback

        traceback.print_exception(error)
    if isinstance(error, LabError):
        return error
    # A target's failures are LabErrors, so an OSError is about one of the user's own files or folders.
    if isinstance(error, OSError):
        return InputError(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    return Fault(error)


def suggestion(word: str, known: Iterable[str], cutoff: float = 0.6) -> str:
    """A " (did you mean ...?)" to append to a message, or nothing if no known word is close."""
    from difflib import get_close_matches

    by_lower = {name.lower(): name for name in known}
    close = get_close_matches(word.lower(), by_lower, n=1, cutoff=cutoff)
    return f' (did you mean "{by_lower[close[0]]}"?)' if close else ""
