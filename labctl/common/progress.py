"""How slow work tells the user what it is doing, without knowing about terminals."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property


class Progress:
    """Says nothing. The terminal's version is in `labctl.report.console`."""

    def note(self, text: str) -> None:
        """Something that happened, or that the user should know."""

    def warn(self, text: str) -> None:
        """Report a state of the cluster that the user has to act on. The text may hold commands to paste."""
        self.note(text)

    def note_once(self, text: str) -> None:
        if text not in self._noted:
            self._noted.add(text)
            self.note(text)

    @cached_property
    def _noted(self) -> set[str]:
        return set()

    @contextmanager
    def waiting(self, what: str) -> Iterator[None]:
        """`what` completes "waiting for ..."."""
        yield

    @contextmanager
    def counting(self, what: str, total: int) -> Iterator[Callable[[int], None]]:
        """Gives a function to call with the number of items just finished."""
        yield lambda finished: None


SILENT = Progress()
