"""The results of the checks that `labctl doctor` makes."""

from collections.abc import Callable
from typing import Literal

from msgspec import Struct

from labctl.common.errors import LabError
from labctl.targets.base import Host


class Finding(Struct, frozen=True):
    """The result of one check. `detail` says what was found, and `cure` says how to fix a problem."""

    name: str
    host: str | None
    status: Literal["pass", "warn", "fail"]
    detail: str
    cure: str = ""


class Warn(LabError):
    """Raised by a check for a problem that the user should know about, but that does not stop labctl."""


class Diagnosis(Struct, rename="camel"):
    """The results of all checks on one target, and the exit code that follows from them."""

    target: str
    checks: list[Finding] = []
    exit_code: int = 0
    complete: bool = False  # whether the target could be opened, which the later checks need

    def check(self, name: str, host: Host | None, test: Callable[[], str | None], *, vital: bool = False) -> bool:
        """Run `test`, record its result, and return False if it failed.

        `test` returns the text to show, or None to record nothing. Or it raises an error that has the cause on its
        first line and the fix on later lines. A `vital` check is one that every command makes when it connects, so its
        failure sets the same exit code as in those commands.
        """
        where = host.name if host else None
        try:
            if detail := test():
                self.checks.append(Finding(name, where, "pass", detail))
        except LabError as error:
            detail, _, cure = str(error).partition("\n")
            self.checks.append(Finding(name, where, "warn" if isinstance(error, Warn) else "fail", detail, cure))
            if not isinstance(error, Warn):
                self.exit_code = self.exit_code or (error.exit_code if vital else 1)
                return False
        return True
