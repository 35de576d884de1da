"""The errors that labctl reports to the user as a single message, each with its exit code."""

from collections.abc import Iterable


class LabError(Exception):
    """The base of all errors that are reported without a traceback.

    The message is plain text that names the cause and, if there is one, the fix.
    """

    exit_code = 3
    tracebacks = False  # whether to print tracebacks too; --debug turns this on


class InputError(LabError):
    """The command line or an input file is wrong. labctl has changed nothing."""

    exit_code = 2


class NotModelled(InputError):
    """The answer depends on a Kubernetes feature that the simulator does not cover."""

    def __init__(self, cause: str) -> None:
        super().__init__(f"not modelled: {cause}")
        self.cause = cause


class NotOurs(InputError):
    """An exercise's change was refused, because it would replace a value that labctl did not set."""


class TargetError(LabError):
    """A host or the API failed, or did not reach the wanted state in time."""


class Overdue(TargetError):
    """labctl timed out while waiting for the cluster to reach some state."""


class ApiError(TargetError):
    """The API server answered a request with an HTTP error status."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class Quit(KeyboardInterrupt):
    """The user chose to stop at a prompt. Unlike Ctrl-C, that leaves no change half made."""


class Fault(LabError):
    """A bug in labctl itself."""

    exit_code = 4

    def __init__(self, error: BaseException, context: str = "") -> None:
        cure = "" if self.tracebacks else "Add --debug for the traceback."
        lines = [f"a fault inside labctl: {type(error).__name__}: {error}", context, cure]
        super().__init__("\n".join(filter(None, lines)))


def as_lab_error(error: Exception) -> LabError:
    """Convert any exception to the LabError that the user is shown. With --debug, also print its traceback."""
    if LabError.tracebacks:
        import traceback

        traceback.print_exception(error)
    if isinstance(error, LabError):
        return error
    # A cluster's failures are already LabErrors, so an OSError is about a file or folder on the user's machine.
    if isinstance(error, OSError):
        return InputError(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    return Fault(error)


def suggestion(word: str, known: Iterable[str], cutoff: float = 0.6) -> str:
    """Return a " (did you mean ...?)" to append to a message, or an empty string if no known word is close."""
    from difflib import get_close_matches

    by_lower = {name.lower(): name for name in known}
    close = get_close_matches(word.lower(), by_lower, n=1, cutoff=cutoff)
    return f' (did you mean "{by_lower[close[0]]}"?)' if close else ""
