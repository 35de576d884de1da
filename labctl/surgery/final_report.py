"""The report that ends every command that opens a cluster: what remains on it, and whether its scheduler is down."""

from collections.abc import Iterator
from contextlib import contextmanager

from labctl.common.errors import InputError, LabError, TargetError
from labctl.common.progress import Progress
from labctl.surgery import leftovers, objects
from labctl.surgery.journal.store import JournalStore
from labctl.targets.base import Target


@contextmanager
def at_exit(target: Target, progress: Progress, *, with_changes: bool) -> Iterator[None]:
    """Report on the cluster however the block ends, unless a session that failed has just done so."""

    def report_once(error: BaseException | None) -> None:
        if not progress.knows_cluster_state:
            # An InputError is a plain refusal, which a list of earlier changes would only bury.
            listed = with_changes and not target.disposable and not isinstance(error, InputError)
            report(target, progress, error, _remaining_changes(target) if listed else "")

    try:
        yield
    except BaseException as error:
        report_once(error)
        raise
    report_once(None)


def report(target: Target, progress: Progress, error: BaseException | None, changes: str) -> None:
    """Give the list of changes and any outage of the scheduler: in the error's own message, or else as a warning."""
    parts = [changes]
    try:
        parts.append(leftovers.scheduler_outages(target))
    except BaseException:  # such as another Ctrl-C, which must not lose the list
        error = None
        raise
    finally:
        if text := "\n".join(filter(None, parts)):
            if isinstance(error, LabError):
                error.args = (f"{error}\n{text}",)
            else:
                progress.warn(text)


def _remaining_changes(target: Target) -> str:
    try:
        stores = [JournalStore(host) for host in target.hosts]
        held = [each for store in stores for each in store.journal.holdings]
        return leftovers.changes(target.name, stores, {each: objects.names_in(target.api, each) for each in held})
    except TargetError as error:  # The command's own results must still be reported.
        return f"{error}\nChanges may remain. `labctl teardown --on {target.name}` removes them."
