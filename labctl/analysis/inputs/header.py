"""A snapshot as a file: a List that any tool can read, with the scheduler's release and config in a header."""

from collections.abc import Sequence
from typing import Any

from msgspec import Struct, to_builtins

from labctl.errors import InputError
from labctl.formats import Format
from labctl.kube.config import Config
from labctl.kube.config.registry import IN_TREE
from labctl.kube.objects.fields import FieldError, convert
from labctl.kube.objects.kinds import Object

KEY = "labctl"
VERSION = 1


class Header(Struct, frozen=True, rename="camel", forbid_unknown_fields=True):
    version: int
    kube_version: str
    config: Object
    feature_gates: dict[str, bool] = {}


def saved(objects: Sequence[Object], config: Config, kube_version: str) -> Object:
    header = Header(VERSION, kube_version, _without_credentials(config), config.feature_gates)
    return {"apiVersion": "v1", "kind": "List", KEY: to_builtins(header), "items": objects}


def parse(value: Any, source: str) -> Header:
    Format("snapshot", VERSION).check(value.get("version") if isinstance(value, dict) else None, source)
    try:
        return convert(value, Header, KEY)
    except FieldError as error:
        raise InputError(f"{source}: {error}") from None


def _without_credentials(config: Config) -> Object:
    """An extender's address and a foreign plugin's arguments can hold a token, and the model has no use for them."""
    document: Object = to_builtins(config.document)
    for extender in document.get("extenders", ()):
        extender.pop("tlsConfig", None)
        extender["urlPrefix"] = ""
    for profile in document["profiles"]:
        profile["pluginConfig"] = [each for each in profile.get("pluginConfig", ()) if each["name"] in IN_TREE]
    return document
