"""The file format of a snapshot: an ordinary Kubernetes List, with the scheduler's release and config in a header."""

from collections.abc import Sequence
from typing import Any

from msgspec import UNSET, Struct, UnsetType, to_builtins

from labctl.cluster.files import autoscalers
from labctl.cluster.files.read import Unresolved
from labctl.common.errors import InputError
from labctl.common.formats import StoredFormat
from labctl.common.writing import OutputKind, starts_with
from labctl.kube.cluster import Cluster
from labctl.kube.config import Config
from labctl.kube.config.registry import IN_TREE
from labctl.kube.objects.fields import FieldError, convert
from labctl.kube.objects.kinds import Object

KEY = "labctl"
# Format 2 adds `unread`, and lets `config` be null. Format 3 adds ControllerRevisions, the digests of pod templates,
# the ownership of fields, Helm's release names, and the fields that admission reads.
VERSION = 3
# A snapshot of a real cluster cannot be taken again later, so only an earlier simulation's file is replaced.
SAVED_CLUSTER = OutputKind(
    "a simulated cluster",
    starts_with(rb"\W*apiVersion\W+v1\W+kind\W+List\W+labctl\W+version\W+\d+\W+simulated\W"),
    private=True,
)


class Simulated(Struct, frozen=True, rename="camel", forbid_unknown_fields=True):
    """Marks a file from `simulate --save`, and holds what the simulation's own input left out, and its problems."""

    absent_kinds: list[str] = []  # the real cluster may have objects of these kinds
    absent_claims: list[str] = []
    from_old_snapshot: bool = False
    problems: list[Unresolved] = []


class Header(Struct, frozen=True, rename="camel", forbid_unknown_fields=True):
    """The `labctl` field of a snapshot file."""

    version: int
    kube_version: str
    config: Object | None  # None if the snapshot was taken through the API alone
    feature_gates: dict[str, bool] = {}
    unread: dict[str, str] = {}  # the kinds that could not be listed, each with the reason
    simulated: Simulated | UnsetType = UNSET

    @property
    def has_digests(self) -> bool:
        return self.version >= 3


def saved(objects: Sequence[Object], config: Config, kube_version: str) -> Object:
    """Return the snapshot document for these objects and this scheduler config."""
    header = Header(VERSION, kube_version, _without_credentials(config), config.feature_gates)
    return _document(to_builtins(header), objects)


def saved_without_config(objects: Sequence[Object], kube_version: str, unread: dict[str, str]) -> Object:
    return _document(to_builtins(Header(VERSION, kube_version, None, unread=unread)), objects)


def saved_simulation(
    objects: Sequence[Object], cluster: Cluster, config: Config, problems: list[Unresolved], *, with_config: bool
) -> Object:
    """Return the snapshot document for a simulated cluster. Its mark comes early, so that the file is recognised."""
    gaps, document = cluster.gaps, _without_credentials(config) if with_config else None
    simulated = Simulated(sorted(gaps.kinds), sorted(gaps.claims), gaps.old_snapshot, problems)
    unread = gaps.unread | ({autoscalers.KIND: gaps.autoscalers} if gaps.autoscalers else {})
    header = to_builtins(Header(VERSION, cluster.release.version, document, config.feature_gates, unread, simulated))
    return _document({name: header[name] for name in ("version", "simulated", *header)}, objects)


def _document(header: Object, objects: Sequence[Object]) -> Object:
    return {"apiVersion": "v1", "kind": "List", KEY: header, "items": objects}


def parse(value: Any, source: str) -> Header:
    StoredFormat("snapshot", VERSION).check(value.get("version") if isinstance(value, dict) else None, source)
    try:
        return convert(value, Header, KEY)
    except FieldError as error:
        raise InputError(f"{source}: {error}") from None


def _without_credentials(config: Config) -> Object:
    """Return the config without extenders' URLs and TLS settings, or out-of-tree plugins' arguments.

    They can hold credentials, and the simulator does not use them.
    """
    document: Object = to_builtins(config.document)
    for extender in document.get("extenders", ()):
        extender.pop("tlsConfig", None)
        extender["urlPrefix"] = ""
    for profile in document["profiles"]:
        profile["pluginConfig"] = [each for each in profile.get("pluginConfig", ()) if each["name"] in IN_TREE]
    return document
