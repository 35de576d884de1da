"""What labctl keeps on each control-plane host, so that any later process can undo its changes."""

from collections.abc import Iterator
from typing import Any, TypeVar

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from labctl.common.errors import TargetError
from labctl.common.formats import StoredFormat
from labctl.kube.component.descriptor import COMPONENTS
from labctl.surgery.editing.change import SettingsChange
from labctl.targets.base import Access

HOME = "/var/lib/labctl"
BACKUPS = f"{HOME}/backups"
ARCHIVE = f"{HOME}/archive"
FORMAT = 1

T = TypeVar("T")
_STORED = StoredFormat("journal", FORMAT, error=TargetError)


class Version(Struct, frozen=True):
    """One content of a file. The backup's name holds a digest of it, so equal versions have equal bytes."""

    backup: str
    access: Access


Files = dict[str, Version | None]  # by path; None where the file does not exist


class Revision(Struct, frozen=True):
    files: Files
    working: bool  # whether the component was running on these files


class Drift(Struct, frozen=True):
    """Someone else's change to a file."""

    path: str
    ours: Version | None
    theirs: Version | None


class Setting(Struct, frozen=True):
    """A node's label, taint or cordon, or the scheduler's field, profile or flag. None stands for its absence."""

    before: Any
    ours: tuple[Any, ...] = ()
    place: int = 0  # among the node's settings before, so that taints go back in their order


def is_ours(known: Setting | None, value: object) -> bool:
    return known is not None and value in known.ours


def overwritten(known: Setting | None, old: object, new: object, place: int = 0) -> Setting:
    """The setting once labctl has put `new` in place of `old`. Whatever someone else set last is the one to go back."""
    if known is None or old not in (known.before, *known.ours):
        known = Setting(old, place=place)
    return known if new in known.ours else replace(known, ours=(*known.ours, new))


class Ledger(Struct, frozen=True):
    """All that labctl has done to one component's files since it took their baseline."""

    manifest: str
    taken: str
    baseline: Revision
    written: Files = {}
    copies: tuple[str, ...] = ()  # spare copies of the manifest, which no process reads
    built_on: tuple[Drift, ...] = ()  # others' changes that labctl later edited on top of
    newer: Revision | None = None  # the baseline that accepting those would give
    settings: dict[str, Setting] = {}  # the standing exercise's
    undo: tuple[SettingsChange, ...] = ()  # what labctl 0.1 stored instead, oldest first


class Pending(Struct, frozen=True):
    """A change of files that has begun on this host."""

    component: str
    manifest: str
    before: Revision
    after: Files
    process: str  # the one that ran before
    ledger: Ledger | None  # once the change is done; None for a restore
    with_scheduler: bool = False  # for kube-apiserver: whether a scheduler worked before, and so has to again
    proved: bool = False  # on every host, so only the bookkeeping remains
    interim: Version | None = None  # a manifest that stands in for a moment, to end the kubelet's back-off

    def wrote(self, path: str, version: Version | None) -> bool:
        is_interim = version is not None and version == self.interim
        return is_interim or (path in self.after and version == self.after[path])

    def differences(self) -> list[tuple[str, Version | None, Version | None]]:
        return [
            (path, old, self.after[path]) for path, old in sorted(self.before.files.items()) if old != self.after[path]
        ]


class Holding(Struct, frozen=True):
    """Where labctl may have made objects."""

    kind: str
    namespace: str | None


class Journal(Struct, frozen=True):
    version: int = FORMAT
    ledgers: dict[str, Ledger] = {}  # by component
    pending: Pending | None = None
    # The rest concerns the whole cluster, and only one host has it.
    standing: str | None = None
    holdings: tuple[Holding, ...] = ()
    namespaces: tuple[str, ...] = ()
    nodes: dict[str, dict[str, Setting]] = {}

    @property
    def speaks_for_cluster(self) -> bool:
        return bool(self.standing or self.holdings or self.namespaces or self.nodes)


class Archive(Struct, frozen=True):
    """A baseline that has been restored."""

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
    """The entries that its other entries call for."""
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
