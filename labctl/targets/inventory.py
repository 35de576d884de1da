"""Reads inventory.yaml, the file in which users name their own clusters and say how to reach them."""

import re
from os.path import expanduser, isfile
from pathlib import Path

from msgspec import Struct

from labctl.common.errors import InputError, suggestion
from labctl.common.paths import config_dir

BUILT_IN = ("sim", "local")
KIND = "kind"  # labctl's own kind cluster, unless the inventory has an entry of this name
KIND_PREFIX = "kind:"  # followed by the name of one of the user's kind clusters
FILE_NAME = "inventory.yaml"

_EXAMPLE = "  clusters:\n    homelab:\n      controlPlane: [learner@cp]"
_DESTINATION = r"(?:ssh://)?(?:(?P<user>\w[\w.@\\-]*)@)?(?P<host>\w[\w.+-]*|\[[\w:.%]+\])(?::(?P<port>[0-9]{1,5}))?"


class Destination(Struct, frozen=True):
    """An SSH destination: a host name or ssh_config alias, with an optional user and port."""

    host: str
    user: str | None = None
    port: int | None = None

    @classmethod
    def parse(cls, text: str) -> "Destination":
        """Parse `[user@]host[:port]`. Text that ssh could read as an option, or a shell as code, is refused."""
        found = re.fullmatch(_DESTINATION, text)
        if not found or not 0 < int(found["port"] or 22) < 65536:
            shown = re.sub(r":.*@", ":***@", text)
            raise InputError(f'"{shown}" is not an SSH destination: write host, user@host, user@host:port or an alias')
        return cls(found["host"].strip("[]"), found["user"], int(found["port"]) if found["port"] else None)


class InventoryEntry(Struct, frozen=True, rename="camel", forbid_unknown_fields=True):
    """One cluster in the inventory, as the user wrote it. `Inventory.file` resolves its relative paths."""

    control_plane: list[str] = []
    ssh_config: str | None = None
    kubeconfig: str | None = None
    context: str | None = None


class _Document(Struct, forbid_unknown_fields=True):
    default: str = "sim"
    clusters: dict[str, InventoryEntry] | None = None


class Inventory(Struct, frozen=True):
    """The user's clusters and default target. `path` is None if there is no inventory file."""

    path: Path | None = None
    default: str = "sim"
    clusters: dict[str, InventoryEntry] = {}

    @property
    def folder(self) -> Path:
        """The folder that holds the user's own exercises/ and topologies/."""
        return self.path.parent if self.path else Path.cwd()

    @property
    def names(self) -> list[str]:
        """The names of all targets, except the user's kind clusters, which only the container engine knows."""
        return list(dict.fromkeys([*BUILT_IN, KIND, *self.clusters]))

    def has(self, name: str) -> bool:
        """Whether `--on` accepts this name."""
        return name in self.names or bool(re.fullmatch(rf"{KIND_PREFIX}\w[\w.-]{{0,62}}", name))

    def belongs_to_user(self, name: str) -> bool:
        """Whether a target is the user's own cluster, which labctl changes only with consent."""
        return name in self.clusters or name.startswith(KIND_PREFIX)

    def target_name(self, on: str | None) -> str:
        """Return the target name given with `--on`, or else the default. Raise InputError if it is unknown."""
        name = self.default if on is None else on
        if not self.has(name):
            where = self.path or f"./{FILE_NAME}"
            how = "" if self.clusters else f"\n{_EXAMPLE}"
            raise InputError(
                f'unknown target "{name}"{suggestion(name, self.names)}. '
                f"Known: {', '.join(self.names)}, and {KIND_PREFIX}NAME for your kind cluster NAME. "
                f"Your own clusters go in {where}{how}"
            )
        return name

    def file(self, written: str) -> Path:
        """Return the path of an existing file that the inventory names, resolved against the inventory's folder."""
        path = self.folder / expanduser(written)
        if not isfile(path):
            raise InputError(f"{self.path} names {written}, but {path} is not a file")
        return path


def find(path: Path | None) -> Inventory:
    """Load the inventory from `path`, else the working folder, else the user's config folder. It may be absent."""
    path = path or next((each for each in (Path(FILE_NAME), config_dir() / FILE_NAME) if each.exists()), None)
    if path is None:
        return Inventory()
    try:
        data = path.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read the inventory {path}: {error.strerror}") from None

    from labctl.kube.encoding.documents import load_as

    try:
        document = load_as(data, str(path), _Document)
    except InputError as error:
        raise InputError(f"{error}\nAn inventory looks like this:\n{_EXAMPLE}") from None
    inventory = Inventory(path.absolute(), document.default, document.clusters or {})
    try:
        for name, cluster in inventory.clusters.items():
            _check(name, cluster)
        if not inventory.has(default := inventory.default):
            raise InputError(f'default: unknown target "{default}"{suggestion(default, inventory.names)}')
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    return inventory


def _check(name: str, cluster: InventoryEntry) -> None:
    if name in BUILT_IN:
        raise InputError(f'"{name}" is a built-in target: give the cluster another name')
    if not re.fullmatch(r"\w[\w.-]{0,62}", name):  # The name is also used for the folder of run records.
        raise InputError(f'"{name}" cannot name a cluster: use up to 63 letters, digits, dots, dashes and underscores')
    if not cluster.control_plane:
        raise InputError(
            f"clusters.{name} needs controlPlane, a list of SSH destinations such as [learner@cp]. A managed cluster "
            "(EKS, GKE, AKS) or Talos has no such hosts, and labctl cannot change its scheduler; "
            "`labctl snapshot --context NAME` still reads it, for `labctl explain` and `labctl simulate`."
        )
    try:
        destinations = {Destination.parse(text) for text in cluster.control_plane}
    except InputError as error:
        raise InputError(f"clusters.{name}.controlPlane: {error}") from None
    if len(destinations) < len(cluster.control_plane):
        raise InputError(f"clusters.{name}.controlPlane names a host twice")
    if cluster.context and not cluster.kubeconfig:
        raise InputError(f"clusters.{name} has a context, but no kubeconfig to find it in")
