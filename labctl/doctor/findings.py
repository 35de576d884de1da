"""What the checks found."""

from collections.abc import Callable
from typing import Literal

from msgspec import Struct

from labctl.common.errors import LabError
from labctl.targets.base import Host


class Finding(Struct, frozen=True):
    name: str
    host: str | None
    status: Literal["pass", "warn", "fail"]
    detail: str
    cure: str = ""


class Warn(LabError):
    """Worth knowing, but labctl can work."""


class Diagnosis(Struct, rename="camel"):
    target: str
    checks: list[Finding] = []
    exit_code: int = 0
    complete: bool = False  # whether the target could be opened, which the later checks need

    def check(self, name: str, host: Host | None, test: Callable[[], str | None], *, vital: bool = False) -> bool:
        """A test returns any news, or raises an error with the cause on its first line and the cure below.

        A vital one is one that every command makes. Its failure gives the exit code that they would give.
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
