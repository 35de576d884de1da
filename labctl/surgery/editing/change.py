"""A change that someone wants, and the plan that would make it."""

import re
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
    """A file's text, or a message about it, without its secrets."""
    for secret in _SECRETS:
        text = re.sub(secret, r"\g<shown> (hidden)", text)
    return text


class SettingsChange(Struct, frozen=True, omit_defaults=True):
    """Applied in this order: `config`, `unset`, `fields`, `profiles`. See `surgery.fields` for the paths."""

    fields: dict[str, Any] = {}
    unset: tuple[str, ...] = ()
    config: bytes | None = None  # a whole file in place of the present one
    flags: dict[str, str | None] = {}  # by name, without dashes; None removes the flag
    profiles: list[Object] = []  # each added, or put in place of the one with its schedulerName
    extra_plugins: dict[str, set[str]] = {}  # the points of plugins that this scheduler holds beside the stock ones


class FileEdit(Struct, frozen=True):
    path: str
    before: bytes | None
    after: bytes

    def diff(self) -> str:
        """For people to read, so secrets are hidden."""
        from difflib import unified_diff

        before, after = (self._lines(data) for data in (self.before or b"", self.after))
        origin = "/dev/null" if self.before is None else self.path
        return "".join(f"{line}\n" for line in unified_diff(before, after, origin, self.path, lineterm=""))

    def _lines(self, data: bytes) -> list[str]:
        return hidden(documents.text(data, self.path)).splitlines()


class Move(Struct, frozen=True):
    """What became of a flag that has a config field."""

    flag: str  # with its dashes
    value: str
    field: str
    outcome: Literal["moved", "overridden", "ignored", "kept"]


class Plan(Struct, frozen=True):
    edits: list[FileEdit]  # the manifest last; none if the change is in effect already
    revision: str | None  # the manifest's annotation afterwards
    replaced: dict[str, tuple[Any, Any]] = {}  # the old and new values of the `settings` that change
    moves: list[Move] = []
    warnings: list[str] = []
    config: Config | None = None  # in effect afterwards; None for kube-apiserver
    config_path: str | None = None  # on the host
    kubeadm: str = ""  # the part of a ClusterConfiguration that makes the change survive an upgrade
