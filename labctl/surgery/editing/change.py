"""A requested change of a component's settings, and the plan of file edits that makes it."""

import re
from difflib import unified_diff
from typing import Any, Literal

from msgspec import Struct

from labctl.kube.config import Config
from labctl.kube.encoding import documents
from labctl.kube.objects.kinds import Object

# A diff can hold an extender's key, an environment variable's value, a plugin's token, or a URL with a login or query.
_SECRET = r"(keyData|value|[\w-]*(?i:token|password|passwd|secret|api[-_]?key|credentials))"
_SECRETS = (
    rf"""(?m)^(?P<shown>(?P<indent> *)(- )?["']?{_SECRET}["']?:).*(\n(?P=indent) +\S.*)*""",
    rf"""(?P<shown>[{{,]\s*["']?{_SECRET}["']?:) *("([^"\\]|\\.)*"|'[^']*'|[^,}}\n]+)""",
    rf"""(?P<shown>\s["']?--{_SECRET}=)[^\s"']+""",
    r"(?P<shown>://([^/:@\s]*:)?)[^/\s]*(?=@)",
    r"""(?P<shown>://( \(hidden\)|[^?\s])*\?)[^\s"']+""",
)


def hidden(text: str) -> str:
    """Return a file's text, or a message that quotes it, with each secret replaced by "(hidden)"."""
    for secret in _SECRETS:
        text = re.sub(secret, r"\g<shown> (hidden)", text)
    return text


class SettingsChange(Struct, frozen=True, omit_defaults=True):
    """A requested change of a component's config and flags.

    Its parts apply in this order: `config`, `unset`, `fields`, `profiles`. `labctl.surgery.editing.fields` describes
    the field paths.
    """

    fields: dict[str, Any] = {}
    unset: tuple[str, ...] = ()
    config: bytes | None = None  # a whole config file that replaces the current one
    flags: dict[str, str | None] = {}  # by name, without dashes; None removes the flag
    profiles: list[Object] = []  # Each is added, or replaces the profile with the same schedulerName.
    extra_plugins: dict[str, set[str]] = {}  # the extension points of each out-of-tree plugin in this scheduler


class FileEdit(Struct, frozen=True):
    """A file's content before and after an edit. `before` is None for a new file."""

    path: str
    before: bytes | None
    after: bytes

    def diff(self) -> str:
        """Return the edit as a unified diff for display, with secrets hidden."""
        before, after = (self._lines(data) for data in (self.before or b"", self.after))
        origin = "/dev/null" if self.before is None else self.path
        return "".join(f"{line}\n" for line in unified_diff(before, after, origin, self.path, lineterm=""))

    def _lines(self, data: bytes) -> list[str]:
        return hidden(documents.text(data, self.path)).splitlines()


class Move(Struct, frozen=True):
    """What a plan does with a command-line flag that has an equivalent field in the config file."""

    flag: str  # with its dashes
    value: str
    field: str
    outcome: Literal["moved", "overridden", "ignored", "kept"]


class Plan(Struct, frozen=True):
    """The file edits that make a change on one host, and the config that results."""

    edits: list[FileEdit]  # The manifest comes last. Empty if the change is already in effect.
    revision: str | None  # the manifest's annotation afterwards
    replaced: dict[str, tuple[Any, Any]] = {}  # the old and new value of each changed field, profile and flag
    moves: list[Move] = []
    warnings: list[str] = []
    config: Config | None = None  # the config in effect afterwards; None for kube-apiserver
    config_path: str | None = None  # on the host
    kubeadm: str = ""  # the part of a ClusterConfiguration that makes the change survive an upgrade
