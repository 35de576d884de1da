"""Diffs and shell commands for a user who has to restore files by hand."""

import posixpath
import shlex

from labctl.surgery.editing.change import FileEdit
from labctl.surgery.journal.entries import Files, Version
from labctl.surgery.journal.store import JournalStore
from labctl.targets.base import Access, Host


def commands(store: JournalStore, files: Files, manifest: str) -> str:
    """Return shell commands that put these versions of the files in place. `place` says where to run them.

    Each file is staged under a name with a leading dot, which the kubelet ignores, and then renamed atomically.
    """
    lines = []
    for path in in_order(files, manifest):
        if (version := files[path]) is None:
            lines.append(["rm", "-f", path])
            continue
        folder, name = posixpath.split(path)
        staged, access = f"{folder}/.{name}.new", version.access
        backup, changes = store.source(version)
        lines.append(["install", *f"-m {access.mode:04o} -o {access.uid} -g {access.gid}".split(), backup, staged])
        lines += [["sed", "-i", f"s/{change.pattern}/{change.new}/g", staged] for change in changes]
        lines.append(["mv", staged, path])
    return "\n".join(f"    {_as_root(store.host, shlex.join(line))}" for line in lines)


def place(host: Host) -> str:
    """Return "on HOST" or "on this machine", to tell the user where to run the recovery commands."""
    return "on this machine" if host.manual and host.manual.container else f"on {host.name}"


def _as_root(host: Host, command: str) -> str:
    return host.manual.command(command) if host.manual and host.manual.container else f"sudo {command}"


def in_order(files: Files, manifest: str) -> list[str]:
    """Sort paths so that a file that the manifest mounts is written before the manifest, or removed after it."""
    return sorted(files, key=lambda path: 1 if path == manifest else 0 if files[path] else 2)


def difference(store: JournalStore, path: str, old: Version | None, new: Version | None) -> str:
    def text(version: Version | None) -> bytes:
        return store.data(version).decode(errors="replace").encode() if version else b""

    def title(version: Version | None) -> str:
        return f"{path} ({described(version.access)})" if version else "/dev/null"

    changes = FileEdit(path, text(old), text(new)).diff().splitlines()[2:]
    return "\n".join([f"--- {title(old)}", f"+++ {title(new)}", *changes])


def described(access: Access) -> str:
    return f"mode {access.mode:04o}, owner {access.uid}:{access.gid}"
