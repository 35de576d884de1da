"""Diffs and shell commands for a user who has to restore files by hand."""

import posixpath
import shlex

from labctl.surgery.editing.change import FileEdit
from labctl.surgery.journal.entries import Files, Version
from labctl.surgery.journal.store import JournalStore
from labctl.targets.base import Access


def commands(files: Files, manifest: str) -> str:
    """Return shell commands that put these versions of the files in place.

    Each file is staged under a name with a leading dot, which the kubelet ignores, and then renamed atomically.
    """
    lines = []
    for path in in_order(files, manifest):
        if (version := files[path]) is None:
            lines.append(f"sudo rm -f {shlex.quote(path)}")
            continue
        folder, name = posixpath.split(path)
        staged = shlex.quote(f"{folder}/.{name}.new")
        access = f"-m {version.access.mode:04o} -o {version.access.uid} -g {version.access.gid}"
        lines.append(f"sudo install {access} {shlex.quote(version.backup)} {staged}")
        lines.append(f"sudo mv {staged} {shlex.quote(path)}")
    return "\n".join(f"    {line}" for line in lines)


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
