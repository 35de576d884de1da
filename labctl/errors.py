"""The failures that a user is told about in one message, each with its exit code."""

from collections.abc import Iterable


class LabError(Exception):
    """The message is plain text. It names the cause and, where there is one, the cure."""

    exit_code = 3


class InputError(LabError):
    """Bad usage or input. Nothing was changed."""

    exit_code = 2


class NotModelled(InputError):
    """The answer depends on something that the model does not cover."""

    def __init__(self, cause: str) -> None:
        super().__init__(f"not modelled: {cause}")
        self.cause = cause


class TargetError(LabError):
    """A host or the API failed, or did not reach the wanted state in time."""


class ApiError(TargetError):
    """The API server answered, and refused."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


def suggestion(word: str, known: Iterable[str]) -> str:
    """A " (did you mean ...?)" to append to a message, or nothing if no known word is close."""
    from difflib import get_close_matches

    by_lower = {name.lower(): name for name in known}
    close = get_close_matches(word.lower(), by_lower, n=1)
    return f' (did you mean "{by_lower[close[0]]}"?)' if close else ""
