"""What to tell a user who has to take over: differences, and commands to paste."""

import posixpath
import shlex

from labctl.surgery.journal import Drift, Files, Version
from labctl.surgery.store import Store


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


def difference(store: Store, drift: Drift) -> str:
    from difflib import unified_diff

    def lines(version: Version | None) -> list[str]:
        return store.data(version).decode(errors="replace").splitlines() if version else []

    def title(version: Version | None, whose: str) -> str:
        if version is None:
            return f"{drift.path} ({whose}: no such file)"
        return (
            f"{drift.path} ({whose}, mode {version.access.mode:04o}, owner {version.access.uid}:{version.access.gid})"
        )

    ours, theirs = title(drift.ours, "as labctl left it"), title(drift.theirs, "as changed")
    changes = list(unified_diff(lines(drift.ours), lines(drift.theirs), lineterm=""))[2:]
    return "\n".join([f"--- {ours}", f"+++ {theirs}", *changes])
