"""What to tell a user who has to take over: differences, and commands to paste."""

import posixpath
import shlex

from labctl.surgery.editing.change import FileEdit
from labctl.surgery.journal.entries import Files, Version
from labctl.surgery.journal.store import JournalStore
from labctl.targets.base import Access


def commands(files: Files, manifest: str) -> str:
    """Shell lines that make the files so. A rename is atomic, and the kubelet ignores a name with a leading dot."""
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
    """What a manifest mounts is written before it, and removed after it."""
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
