"""Converts between a config and the response of the scheduler's /configz endpoint.

Up to 1.35, that response uses Go's own field names and includes every zero and nil value.
"""

from functools import lru_cache
from typing import Any

import msgspec

from labctl.common.errors import TargetError
from labctl.kube.config.decoder import Decoder, version_of
from labctl.kube.config.defaults import close_v1beta2
from labctl.kube.config.effective import Config
from labctl.kube.config.loader import assemble
from labctl.kube.config.registry import NO_EXTRAS, Binary, Known
from labctl.kube.config.schema import (
    ARGS,
    BIND_ADDRESSES,
    CONFIGURATION,
    GROUP,
    KIND,
    PLUGIN_CONFIG,
    Field,
    Many,
    Struct,
    Type,
)
from labctl.kube.encoding.gotext import quote
from labctl.kube.objects.kinds import Object
from labctl.kube.versions.releases import Release

_ACRONYMS = ("qps", "url", "tls", "http", "ca")
_OMITTED_IF_ZERO = {
    KIND: ("delayCacheUntilActive",),
    "Extender": (
        *("filterVerb", "preemptVerb", "prioritizeVerb", "weight", "bindVerb"),
        *("enableHTTPS", "nodeCacheCapable", "ignorable"),
    ),
    "ExtenderManagedResource": ("ignoredByScheduler",),
    "ExtenderTLSConfig": ("insecure", "serverName", "certFile", "keyFile", "caFile"),
}


def to_configz(config: Config, release: Release) -> Object:
    version = version_of(config.document)
    if release.configz_is_public:
        return {"componentconfig": _public(config.document, CONFIGURATION, Decoder(release.minor, version))}
    shown = _shown(config.document, CONFIGURATION, Decoder(release.minor, version))
    if release.configz_has_bind_addresses:
        shown |= {_go_name(key): config.document.get(key, "") for key in BIND_ADDRESSES}
    for profile in shown["Profiles"] if version == "v1beta2" else ():
        for plugins in profile["Plugins"].values():
            plugins["Disabled"] = None
    return {"componentconfig": {"apiVersion": config.document["apiVersion"], **shown}}


def from_configz(answer: Object, release: Release, *, extra_plugins: Known = NO_EXTRAS) -> Config:
    """Read a running scheduler's config from its /configz response, without applying defaults or validating it.

    The response does not include feature gates.
    """
    extras = tuple((name, frozenset(points)) for name, points in extra_plugins.items())
    return _read(msgspec.json.encode(answer), release, extras)


@lru_cache(maxsize=8)  # the same scheduler is asked repeatedly
def _read(answer: bytes, release: Release, extra_plugins: tuple[tuple[str, frozenset[str]], ...]) -> Config:
    try:
        shown = msgspec.json.decode(answer)["componentconfig"]
        version = version_of(shown)
        reader = _Reader(release.minor, version)
        body = reader.struct(shown, CONFIGURATION, "")
        document = {"apiVersion": shown["apiVersion"], "kind": KIND, **body}
        for profile in document["profiles"] if version == "v1beta2" else ():
            close_v1beta2(profile)
        for key in BIND_ADDRESSES:
            if document.get(key) == "":
                del document[key]
        return assemble(document, Binary(release, dict(extra_plugins), custom=True), [], reader.unknown)
    except (KeyError, TypeError, ValueError) as error:
        raise TargetError(f"the scheduler's /configz is not in the form of {release.name}: {error!r}") from None


class _Reader(Decoder):
    """A decoder for /configz, which matches keys case-insensitively and does not replace zeros with defaults.

    A key is reported as unknown only if no release has it and its value is not empty.
    """

    def struct(self, given: Object, struct: Struct, path: str) -> Object:
        by_lower = {key.lower(): value for key, value in given.items() if value is not None}
        known = {key: by_lower[key.lower()] for key in self.fields(struct) if key.lower() in by_lower}
        usual = {key.lower() for key in (*struct.fields, "apiVersion", "kind")}
        self.unknown += [
            f"unknown field {quote(path + key)}" for key in given if key.lower() not in usual and _is_set(given[key])
        ]
        return super().struct(known, struct, path)

    def field(self, given: Object, key: str, field: Field, path: str) -> Any:
        return super().field(given, key, msgspec.structs.replace(field, zero=None), path)


def _is_set(value: Any) -> bool:
    return any(map(_is_set, value.values())) if isinstance(value, dict) else bool(value)


def _public(value: Any, type: Type, decoder: Decoder) -> Any:
    """Format a value as in a v1 config file: plugin args have their kind and apiVersion, and some zeros are omitted."""
    if isinstance(type, Many):
        return [_public(item, type.item, decoder) for item in value]
    if not isinstance(type, Struct) or type.core:
        return value
    types = {key: field.type for key, field in type.fields.items()}
    if type is PLUGIN_CONFIG:
        types["args"] = decoder.args_type(value["name"]) or "any"
    omitted = _OMITTED_IF_ZERO.get(type.name, ())
    shown = {
        key: _public(value[key], inner, decoder)
        for key, inner in types.items()
        if key in value and (value[key] or key not in omitted)
    }
    if type.name in (KIND, *ARGS):
        return {"kind": type.name, "apiVersion": f"{GROUP}/{decoder.version}", **shown}
    return {**shown, "weight": shown.get("weight", 0)} if type.name == "Plugin" else shown


def _go_name(key: str) -> str:
    start = next((acronym for acronym in _ACRONYMS if key.startswith(acronym)), key[0])
    return start.upper() + key[len(start) :]


def _shown(value: Any, type: Type, decoder: Decoder) -> Any:
    """Format a value under Go's own field names, with None for each unset field."""
    if value is not None and isinstance(type, Many):
        return [_shown(item, type.item, decoder) for item in value]
    if value is None or not isinstance(type, Struct) or type.core:
        return value
    types = {key: field.type for key, field in decoder.fields(type).items()}
    if type is PLUGIN_CONFIG:
        types["args"] = decoder.args_type(value["name"]) or "any"
    return {_go_name(key): _shown(value.get(key), inner, decoder) for key, inner in types.items()}
