"""The file format of a snapshot: an ordinary Kubernetes List, with the scheduler's release and config in a header."""

from collections.abc import Sequence
from typing import Any

from msgspec import Struct, to_builtins

from labctl.common.errors import InputError
from labctl.common.formats import StoredFormat
from labctl.kube.config import Config
from labctl.kube.config.registry import IN_TREE
from labctl.kube.objects.fields import FieldError, convert
from labctl.kube.objects.kinds import Object

KEY = "labctl"
# Format 2 adds `unread`, and lets `config` be null. Format 3 adds ControllerRevisions, the digests of pod templates,
# the ownership of fields, Helm's release names, and the fields that admission reads.
VERSION = 3


class Header(Struct, frozen=True, rename="camel", forbid_unknown_fields=True):
    """The `labctl` field of a snapshot file."""

    version: int
    kube_version: str
    config: Object | None  # None if the snapshot was taken through the API alone
    feature_gates: dict[str, bool] = {}
    unread: dict[str, str] = {}  # the kinds that could not be listed, each with the reason

    @property
    def has_digests(self) -> bool:
        return self.version >= 3


def saved(objects: Sequence[Object], config: Config, kube_version: str) -> Object:
    """Return the snapshot document for these objects and this scheduler config."""
    header = Header(VERSION, kube_version, _without_credentials(config), config.feature_gates)
    return _document(to_builtins(header), objects)


def saved_without_config(objects: Sequence[Object], kube_version: str, unread: dict[str, str]) -> Object:
    return _document(to_builtins(Header(VERSION, kube_version, None, unread=unread)), objects)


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
