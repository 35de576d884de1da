"""`labctl edit`"""

import os
import posixpath
import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Annotated

import typer

from labctl.cli.options import InventoryFile, On, opened
from labctl.common.errors import InputError
from labctl.common.progress import Progress
from labctl.common.writing import write_atomically
from labctl.report.console import console
from labctl.report.progress import TerminalProgress
from labctl.surgery.journal.store import JournalStore
from labctl.surgery.rollout import manual_recovery
from labctl.targets.base import ROOT_ONLY, Access, Host, Target
from labctl.targets.inventory import find


def command(
    path: Annotated[str, typer.Argument(metavar="PATH", help="The file's absolute path on the host.")],
    on: On = None,
    host: Annotated[
        str | None, typer.Option("--host", metavar="NAME", help="The control-plane host, if there are several.")
    ] = None,
    inventory: InventoryFile = None,
) -> None:
    """It opens a copy in $VISUAL, $EDITOR or vi, and writes the copy to the host when the editor exits.

    This is for kind's nodes, which have no editor. labctl keeps the earlier file on the host, and prints the commands
    that put it back.
    """
    if (name := find(inventory).target_name(on)) in ("sim", "local"):
        raise InputError(f"{name} has no real host. Name a kind cluster or one of your own with --on.")
    progress = TerminalProgress()
    with opened(on, inventory, None, progress, read_only=True) as target:
        chosen = _chosen(target, host)
        if undo := _edit(chosen, path, progress):
            outcome = f"Saved {chosen.name}:{path}. To undo that, run this {manual_recovery.place(chosen)}:\n{undo}"
        else:
            outcome = f"You did not change {chosen.name}:{path}. If your editor is still open, set EDITOR to a command"
            outcome += " that waits, such as `code --wait`."
        console().print(outcome, soft_wrap=True)


def _chosen(target: Target, name: str | None) -> Host:
    hosts = [host for host in target.hosts if name in (None, host.name)]
    if len(hosts) != 1:
        raise InputError(f"Choose a host of {target.name} with --host: {', '.join(h.name for h in target.hosts)}.")
    return hosts[0]


def _edit(host: Host, path: str, progress: Progress) -> str | None:
    """Let the user edit a copy of the file. If it changed, save it, and return the commands that undo that.

    Edits that cannot be saved are kept.
    """
    if not posixpath.isabs(path) or not host.stat(posixpath.dirname(path)):
        raise InputError(f"{path} is not an absolute path in a folder that exists on {host.name}.")
    if (info := host.stat(path)) and info.kind != "file":
        raise InputError(f"{host.name}:{path} is a {info.kind}, not a file.")
    before, undo = host.read(path), None
    copy = Path(tempfile.mkdtemp(prefix="labctl-"), posixpath.basename(path))
    write_atomically(copy, before or b"")
    try:
        _run_editor(copy)
        if (after := _content(copy)) != (before or b""):
            if not after.strip():
                raise InputError(f"The file is empty, so {host.name}:{path} was not replaced.")
            if host.read(path) != before:
                raise InputError(f"Something else changed {host.name}:{path} while you edited, so it was not saved.")
            undo = _replace(host, path, before, after, info.access if info else ROOT_ONLY)
    except BaseException:
        if copy.is_file() and copy.read_bytes().strip() not in (b"", (before or b"").strip()):
            progress.warn(f"Your edited copy is {copy}.")
        else:
            shutil.rmtree(copy.parent)
        raise
    shutil.rmtree(copy.parent)
    return undo


def _replace(host: Host, path: str, before: bytes | None, after: bytes, access: Access) -> str:
    """Keep a copy of the file on the host, replace it, and return the commands that put the copy back."""
    store = JournalStore(host)
    earlier = None if before is None else store.keep_before_edit(path, before, access)
    host.replace(path, after, access)
    return manual_recovery.commands(store, {path: earlier}, path)


def _run_editor(file: Path) -> None:
    editor = os.environ.get("VISUAL") or os.environ.get("EDITOR") or "vi"
    # As with git and kubectl, the setting is a shell command, such as `code --wait`.
    if code := subprocess.run(f"{editor} {shlex.quote(str(file))}", shell=True).returncode:
        raise InputError(f"`{editor}` exited with {code}, so nothing was saved. Set EDITOR to use another editor.")


def _content(file: Path) -> bytes:
    try:
        return file.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read {file}: {error.strerror}") from None
