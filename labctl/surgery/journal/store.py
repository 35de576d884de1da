"""Reading and writing one host's journal, its backups, and the files that they describe."""

import hashlib
import posixpath
from collections.abc import Iterable
from functools import partial
from typing import Any

from msgspec.structs import replace

from labctl.common.errors import InputError, TargetError
from labctl.kube.component.descriptor import APISERVER
from labctl.surgery.journal import addresses, rebuild
from labctl.surgery.journal.addresses import AddressChange
from labctl.surgery.journal.entries import (
    ARCHIVE,
    BACKUPS,
    EDITS,
    JOURNAL,
    SPARE,
    Archive,
    Journal,
    Ledger,
    Version,
    decode,
    decode_journal,
    encode,
    stored,
)
from labctl.surgery.journal.lock import Lock
from labctl.targets import staticpods
from labctl.targets.base import Access, Host


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]


class JournalStore:
    """One host's journal and backups. Writing needs the cluster's lock, and reading does not."""

    def __init__(self, host: Host, lock: Lock | None = None) -> None:
        self.host = host
        self._lock = lock
        self._journal: Journal | None = None
        self.last_known = Journal()  # as last read or written, for use when the host cannot be reached
        self._contents: dict[str, bytes] = {}
        self._backed_up: set[str] = set()
        self._manifests: dict[tuple[str, ...], str] = {}
        self._address_changes: list[AddressChange] = []
        self._origins: dict[Version, tuple[Version, AddressChange]] = {}  # of the versions that got a new address

    @property
    def journal(self) -> Journal:
        if self._journal is None:
            self._journal = self._at_current_address(
                self._read(JOURNAL, "Move it away, and labctl goes on from its spare copy or the backups.")
                or self._read(SPARE, "Move it away, and labctl goes on from the backups.")
                or Journal(ledgers=rebuild.ledgers(self.host))
            )
        self.last_known = self._journal
        return self._journal

    def follow_address(self) -> None:
        """Take account of a restart that has given the host a new address since the journal was read."""
        self._journal = self._at_current_address(self.journal)

    def readdressed(self, path: str, version: Version | None) -> Version | None:
        """Return a version of a file from earlier in this process, with the host's current address."""
        for change in self._address_changes:
            version = self._readdressed(change, path, version)
        return version

    def source(self, version: Version) -> tuple[str, tuple[AddressChange, ...]]:
        """Return a backup that exists on the host, and the changes of address that make `version` from it."""
        if version.backup in self._backed_up or version not in self._origins:
            return version.backup, ()
        origin, change = self._origins[version]
        backup, earlier = self.source(origin)
        return backup, (*earlier, change)

    def _at_current_address(self, journal: Journal) -> Journal:
        old = journal.address
        if not old and (ledger := journal.ledgers.get(APISERVER)) and (ours := ledger.written[ledger.manifest]):
            old = addresses.advertised(self.host.read(ours.backup) or b"")  # The journal was rebuilt, or is of 0.2.
        if not old or (new := addresses.current(self.host, old)) == old:
            return journal
        self._address_changes.append(change := AddressChange(old, new))
        return replace(addresses.converted(journal, partial(self._readdressed, change)), address=new)

    def _readdressed(self, change: AddressChange, path: str, version: Version | None) -> Version | None:
        """Replace the address in a version of a file, unless the file on the host has kept the old address."""
        if not version or change.affects(self.host.read(path) or b"") or not change.affects(self.data(version)):
            return version
        new = self.version(path, change.apply(self.data(version)), version.access)
        if new.backup not in self._backed_up:
            self._origins.setdefault(new, (version, change))
        return new

    def _read(self, name: str, cure: str) -> Journal | None:
        data = self.host.read(path := stored(self.host, name))
        return None if data is None else decode_journal(data, f"{self.host.name}:{path}", cure)

    def manifest(self, component: str) -> str:
        """Return the path of the component's manifest. The folder's files are read again only if their names change."""
        paths = staticpods.listing(self.host)
        if (key := (component, *paths)) not in self._manifests:
            self._manifests[key] = staticpods.find(self.host, component, paths)
        path, ledger = self._manifests[key], self.journal.ledgers.get(component)
        if ledger and ledger.manifest != path:
            raise InputError(
                f"{self.host.name}:{ledger.manifest} has become {path} since labctl backed it up.\n"
                "Give it its old name again, so that it can be restored."
            )
        return path

    def check_lock(self) -> None:
        assert self._lock, "a change needs the lock"
        self._lock.renew()
        self._lock.check(self.host)

    def record(self, **fields: Any) -> None:
        """Set these fields of the journal and write it to the host. An empty journal is deleted."""
        journal = replace(self.journal, **fields)
        if journal == self.journal:
            return
        has_files = journal.ledgers or journal.pending
        journal = replace(journal, address=(journal.address or addresses.current(self.host)) if has_files else "")
        self.check_lock()
        self.back_up(self._origins)
        self._journal = None  # a write that fails may still have taken effect
        if journal == Journal():
            self.host.remove(stored(self.host, SPARE))  # first, or it would take the journal's place
            self.host.remove(stored(self.host, JOURNAL))
        else:
            self.host.replace(stored(self.host, JOURNAL), encode(journal))
            self.host.replace(stored(self.host, SPARE), encode(journal))
        self._journal = self.last_known = journal

    def version(self, path: str, data: bytes, access: Access) -> Version:
        backup = self._backup_path(path, data)
        self._contents[backup] = data
        return Version(backup, access)

    def keep_before_edit(self, path: str, data: bytes, access: Access) -> Version:
        """Store a copy of a file that the user is about to replace.

        It is kept apart from the backups, which have to tell the original files if the journal is lost.
        """
        self.host.replace(copy := self._backup_path(path, data, EDITS), data)
        return Version(copy, access)

    def _backup_path(self, path: str, data: bytes, folder: str = BACKUPS) -> str:
        return stored(self.host, folder, f"{posixpath.basename(path)}.{_digest(data)}")

    def look(self, path: str) -> Version | None:
        """Return the current version of a file on the host, or None if it does not exist."""
        return self.describe(path, self.host.read(path))

    def describe(self, path: str, data: bytes | None) -> Version | None:
        """Return the current version of a file whose content the caller has just read."""
        info = self.host.stat(path)
        if info and info.kind != "file":
            raise InputError(
                f"{self.host.name}:{path} is a {info.kind}, which labctl could not put back. Make it a plain file."
            )
        return None if info is None or data is None else self.version(path, data, info.access)

    def holds(self, path: str, version: Version | None) -> bool:
        """Whether the file at `path` has the content of `version`. None matches a missing file."""
        data = self.host.read(path)
        return (None if data is None else self._backup_path(path, data)) == (version and version.backup)

    def data(self, version: Version) -> bytes:
        if version.backup not in self._contents:
            data = self.host.read(version.backup)
            if data is None or not version.backup.endswith(_digest(data)):
                raise TargetError(f"The backup {self.host.name}:{version.backup} is missing or has been altered.")
            self._contents[version.backup] = data
            self._backed_up.add(version.backup)
        return self._contents[version.backup]

    def back_up(self, versions: Iterable[Version | None]) -> None:
        for version in filter(None, versions):
            data = self.data(version)
            if version.backup in self._backed_up:
                continue
            if not self.host.create(version.backup, data) and self.host.read(version.backup) != data:
                raise TargetError(f"The backup {self.host.name}:{version.backup} has been altered. Move it away.")
            self._backed_up.add(version.backup)

    def put(self, path: str, version: Version | None) -> None:
        """Write this version to `path`, or remove the file if the version is None."""
        if version is None:
            self.host.remove(path)
        else:
            self.host.replace(path, self.data(version), version.access)

    def archive(self, component: str, ledger: Ledger) -> None:
        data = encode(Archive(component, ledger.taken, ledger.baseline.files))
        name = f"{ledger.taken.replace(':', '')}-{component}.{_digest(data)}.json"
        self.host.create(stored(self.host, ARCHIVE, name), data)

    def archives(self) -> list[Archive]:
        folder = stored(self.host, ARCHIVE)
        paths = [f"{folder}/{name}" for name in self.host.list(folder) if name.endswith(".json")]
        return [decode(self.host.read(path) or b"", Archive, f"{self.host.name}:{path}") for path in paths]


def home(stores: list[JournalStore]) -> JournalStore:
    """Return the store that holds the cluster-wide entries, or else the first.

    Inventories may order the hosts differently.
    """
    return next((store for store in stores if store.journal.has_cluster_entries), stores[0])
