"""Following a host to a new IP address, so that labctl never puts the old address back.

A kind node can get a new address when it restarts, and then replaces the old one in its manifests. An administrator
who moves a VM does the same. labctl makes that replacement in every version of those files that its journal refers to.
"""

import re
from collections.abc import Callable
from typing import NamedTuple

from msgspec.structs import replace

from labctl.kube.component.descriptor import APISERVER
from labctl.surgery.journal.entries import Drift, Files, Journal, Ledger, Pending, Revision, Version
from labctl.targets.base import Host, usual_path

Convert = Callable[[str, Version | None], Version | None]  # takes a file's path, and one version of that file

_ADVERTISED = re.compile(rb"--advertise-(?:address=|client-urls=https://\[?)(\d+(?:\.\d+){3}|[\da-f]*:[\da-f:]+)")


class AddressChange(NamedTuple):
    """A host's earlier and current IP addresses."""

    old: str
    new: str

    @property
    def pattern(self) -> str:
        """A regular expression, for both Python and GNU sed, that matches the old address but not a longer one."""
        return rf"\b{re.escape(self.old)}\b"

    def affects(self, data: bytes) -> bool:
        return bool(re.search(self.pattern.encode(), data))

    def apply(self, data: bytes) -> bytes:
        return re.sub(self.pattern.encode(), self.new.encode(), data)


def advertised(manifest: bytes) -> str:
    """Return the address that a manifest of kube-apiserver or etcd advertises, even if its YAML is broken."""
    found = _ADVERTISED.search(re.sub(rb"#.*", b"", manifest))
    return found[1].decode() if found else ""


def current(host: Host, known: str = "") -> str:
    """Return the host's address. It is the `known` one while the manifest still mentions that, as after a typo."""
    for component in (APISERVER, "etcd"):
        if address := advertised(data := host.read(usual_path(component)) or b""):
            return known if known and AddressChange(known, address).affects(data) else address
    return known


def converted(journal: Journal, convert: Convert) -> Journal:
    """Return the journal with `convert` applied to every version of a file in it."""

    def files(each: Files) -> Files:
        return {path: convert(path, version) for path, version in each.items()}

    def revision(each: Revision) -> Revision:
        return replace(each, files=files(each.files))

    def ledger(each: Ledger) -> Ledger:
        drifts = (Drift(it.path, convert(it.path, it.ours), convert(it.path, it.theirs)) for it in each.built_on)
        built_on = tuple(drift for drift in drifts if drift.ours != drift.theirs)
        newer = revision(each.newer) if each.newer and built_on else None
        written = files(each.written)
        return replace(each, baseline=revision(each.baseline), written=written, built_on=built_on, newer=newer)

    def pending(each: Pending) -> Pending:
        return replace(
            each,
            before=revision(each.before),
            after=files(each.after),
            ledger=each.ledger and ledger(each.ledger),
            interim=convert(each.manifest, each.interim),
        )

    ledgers = {component: ledger(each) for component, each in journal.ledgers.items()}
    return replace(journal, ledgers=ledgers, pending=journal.pending and pending(journal.pending))
