"""Rebuilding a host's record of changed files from the backups, when both the journal and its spare copy are lost.

Each manifest that labctl wrote has a revision annotation, which is a hash of its config. A backup without that
annotation is an original.
"""

import posixpath
from contextlib import suppress

from labctl.common.errors import InputError
from labctl.kube.component.descriptor import COMPONENTS
from labctl.kube.component.staticpod import read_static_pod
from labctl.surgery.editing.editable import config_place
from labctl.surgery.editing.plan import has_loaded
from labctl.surgery.journal.entries import ARCHIVE, BACKUPS, Files, Ledger, Revision, Version, stored
from labctl.targets import staticpods
from labctl.targets.base import Host


def ledgers(host: Host) -> dict[str, Ledger]:
    """Return the record of each component whose original files can be identified without doubt.

    A component that has been restored before is left out, because `--accept` may have kept an annotated manifest on
    purpose.
    """
    found = {}
    names = host.list(stored(host, BACKUPS))
    archives = " ".join(host.list(stored(host, ARCHIVE))) if names else ""
    for component in COMPONENTS:
        if component not in archives and any(component in name for name in names):
            with suppress(InputError):
                if ledger := _ledger(host, staticpods.find(host, component), names):
                    found[component] = ledger
    return found


def _ledger(host: Host, manifest: str, names: list[str]) -> Ledger | None:
    now = read_static_pod(host.read(manifest) or b"", manifest)
    if now.revision is None:
        return None
    pods = {version: read_static_pod(data, manifest) for version, data in _backups(host, manifest, names).items()}
    originals = [version for version, pod in pods.items() if pod.revision is None]
    ours = [version for version, pod in pods.items() if pod.revision == now.revision]
    if len(originals) != 1 or len(ours) != 1:
        return None
    baseline: Files = {manifest: originals[0]}
    written: Files = {manifest: ours[0]}
    if (place := config_place(pods[ours[0]])).named:
        configs = _backups(host, place.host_path, names)
        edited = [pod for pod in pods.values() if pod.revision]
        theirs = [version for version, data in configs.items() if not any(has_loaded(pod, data) for pod in edited)]
        last = [version for version, data in configs.items() if has_loaded(pods[ours[0]], data)]
        had_one = config_place(pods[originals[0]]).named
        if not last or len(theirs) != had_one:
            return None
        baseline[place.host_path], written[place.host_path] = theirs[0] if had_one else None, last[0]
    return Ledger(manifest, "unknown", Revision(baseline, working=True), written)


def _backups(host: Host, path: str, names: list[str]) -> dict[Version, bytes]:
    """Return the backups of a file. labctl never changes a mode or owner, so each gets the file's current ones."""
    info = host.stat(path)
    paths = [stored(host, BACKUPS, name) for name in names if name.rpartition(".")[0] == posixpath.basename(path)]
    return {Version(backup, info.access): host.read(backup) or b"" for backup in paths} if info else {}
