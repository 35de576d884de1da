"""The interface through which slow work reports progress, without depending on a terminal."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property


class Progress:
    """Receives progress reports, and discards them. `labctl.report.progress.TerminalProgress` prints them."""

    # Whether the user has been told what remains on the cluster since labctl last changed it.
    knows_cluster_state = False

    def note(self, text: str) -> None:
        """Tell the user about something that happened, or that they should know."""

    def warn(self, text: str) -> None:
        """Report a state of the cluster that the user has to act on. The text may hold commands to paste."""
        self.note(text)

    def note_once(self, text: str) -> None:
        """Like `note`, but skip a text that was already passed to this method."""
        if text not in self._noted:
            self._noted.add(text)
            self.note(text)

    @cached_property
    def _noted(self) -> set[str]:
        return set()

    @contextmanager
    def waiting(self, what: str) -> Iterator[None]:
        """Report that the block is waiting. `what` completes the phrase "waiting for ..."."""
        yield

    @contextmanager
    def counting(self, what: str, total: int) -> Iterator[Callable[[int], None]]:
        """Report progress through `total` items. Yields a function to call with the number of items just finished."""
        yield lambda finished: None


SILENT = Progress()
