"""The format of the journal that labctl keeps on each control-plane host, from which any process can undo its changes.

A component's "baseline" is its files as they were before labctl first changed them.
"""

from collections.abc import Iterator
from typing import Any, TypeVar

import msgspec
from msgspec import Struct, field
from msgspec.structs import replace

from labctl.common.errors import TargetError
from labctl.common.formats import StoredFormat
from labctl.kube.component.descriptor import COMPONENTS
from labctl.surgery.editing.change import SettingsChange
from labctl.targets.base import Access, Host

# These are in a host's state folder.
JOURNAL = "journal.json"
SPARE = "journal.spare"  # a copy, for when the journal is damaged
BACKUPS = "backups"
ARCHIVE = "archive"
EDITS = "edits"  # the files that `labctl edit` has replaced

FORMAT = 1

T = TypeVar("T")
_STORED = StoredFormat("journal", FORMAT, error=TargetError)


def stored(host: Host, *names: str) -> str:
    """Return the path of a file or folder in the host's state folder."""
    return "/".join([host.state_folder, *names])


class Version(Struct, frozen=True):
    """One version of a file: the path of its backup, and its mode and owner.

    The backup's name contains a digest of the content, so equal versions have equal bytes.
    """

    backup: str
    access: Access


Files = dict[str, Version | None]  # by path; None where the file does not exist


class Revision(Struct, frozen=True):
    """A component's files at one moment."""

    files: Files
    working: bool  # whether the component was running on these files


class Drift(Struct, frozen=True):
    """A change that someone other than labctl made to a file."""

    path: str
    ours: Version | None
    theirs: Version | None


class Setting(Struct, frozen=True):
    """One setting that labctl changed, with its value `before` and the values that labctl gave it (`ours`).

    It is a node's label, taint or cordon, or a component's field, profile or flag. None means that it was absent.
    """

    before: Any
    ours: tuple[Any, ...] = ()
    place: int = 0  # its earlier position among the node's settings, so that taints are restored in order


def is_ours(known: Setting | None, value: object) -> bool:
    """Whether `value` is one that labctl gave this setting."""
    return known is not None and value in known.ours


def overwritten(known: Setting | None, old: object, new: object, place: int = 0) -> Setting:
    """Return the setting after labctl has replaced `old` with `new`.

    If someone else had set `old`, that becomes the value to restore.
    """
    if known is None or old not in (known.before, *known.ours):
        known = Setting(old, place=place)
    return known if new in known.ours else replace(known, ours=(*known.ours, new))


class Ledger(Struct, frozen=True):
    """The record of one component's files on one host: their originals, and what labctl has written since."""

    manifest: str
    taken: str
    baseline: Revision
    written: Files = {}
    copies: tuple[str, ...] = ()  # spare copies of the manifest, which no process reads
    built_on: tuple[Drift, ...] = ()  # others' changes that labctl later edited on top of
    newer: Revision | None = None  # the baseline that `--accept` would give, which keeps the changes in `built_on`
    settings: dict[str, Setting] = {}  # the settings that the active exercise has changed
    undo: tuple[SettingsChange, ...] = ()  # what labctl 0.1 stored in place of `settings`, oldest first


class Pending(Struct, frozen=True):
    """A change of a component's files that has begun on this host and is not yet finished or undone."""

    component: str
    manifest: str
    before: Revision
    after: Files
    process: str  # the ID of the component's process before the change
    ledger: Ledger | None  # the component's record once the change is done; None for a restore
    with_scheduler: bool = False  # for kube-apiserver: whether a scheduler worked before, and so has to again
    proved: bool = False  # whether every host has verified the change, so that only the journals need updating
    interim: Version | None = None  # a temporary manifest that ends the kubelet's back-off
    with_controllers: bool = False  # like `with_scheduler`, for kube-controller-manager

    def wrote(self, path: str, version: Version | None) -> bool:
        """Whether this change is what put `version` at `path`."""
        is_interim = version is not None and version == self.interim
        return is_interim or (path in self.after and version == self.after[path])

    def differences(self) -> list[tuple[str, Version | None, Version | None]]:
        return [
            (path, old, self.after[path]) for path, old in sorted(self.before.files.items()) if old != self.after[path]
        ]


class Holding(Struct, frozen=True):
    """A kind and a namespace in which labctl may have created objects."""

    kind: str
    namespace: str | None


class Journal(Struct, frozen=True):
    """Everything that labctl has changed on one host and, on one of the hosts, in the cluster's API."""

    version: int = FORMAT
    ledgers: dict[str, Ledger] = {}  # by component
    pending: Pending | None = None
    address: str = ""  # the host's IP address in the files that `ledgers` and `pending` refer to, if it is known
    # The fields below concern the whole cluster, and only one host has them.
    active_exercise: str | None = field(default=None, name="standing")
    holdings: tuple[Holding, ...] = ()
    namespaces: tuple[str, ...] = ()
    nodes: dict[str, dict[str, Setting]] = {}

    @property
    def has_cluster_entries(self) -> bool:
        """Whether this is the journal that holds the cluster-wide entries."""
        return bool(self.active_exercise or self.holdings or self.namespaces or self.nodes)


class Archive(Struct, frozen=True):
    """The record of a baseline that has been restored."""

    component: str
    taken: str
    files: Files
    version: int = FORMAT


def encode(record: Struct) -> bytes:
    return msgspec.json.format(msgspec.json.encode(record), indent=2) + b"\n"


def decode(data: bytes, kind: type[T], source: str) -> T:
    return _STORED.decode(data, kind, source, "Repair it, or move it away to forget it.")


def decode_journal(data: bytes, source: str, cure: str) -> Journal:
    journal = _STORED.decode(data, Journal, source, cure)
    if missing := next(_missing(journal), None):
        raise _STORED.damaged(source, f"it lacks {missing}", cure)
    return journal


def _missing(journal: Journal) -> Iterator[str]:
    """Yield a description of each entry that the journal refers to but does not contain."""
    if journal == Journal():
        yield "every entry"
    ledgers = list(journal.ledgers.items())
    if change := journal.pending:
        paths = {change.manifest, *change.before.files, *change.after}
        yield from (f"pending's {path}" for path in paths - (change.before.files.keys() & change.after.keys()))
        if change.ledger:
            ledgers.append((change.component, change.ledger))
        elif change.component not in journal.ledgers:
            yield f"the ledger of {change.component}"
    for component, ledger in ledgers:
        if component not in COMPONENTS:
            yield f"a component's name in place of {component}"
        paths = {ledger.manifest, *ledger.copies, *ledger.written, *ledger.baseline.files}
        paths |= {drift.path for drift in ledger.built_on}
        parts = {"written": ledger.written, "baseline": ledger.baseline.files}
        for name, files in (parts | ({"newer": ledger.newer.files} if ledger.newer else {})).items():
            yield from (f"{path} under {name}" for path in paths - files.keys())
