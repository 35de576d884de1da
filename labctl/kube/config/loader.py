"""Loads a config file into the effective config, with the same steps as kube-scheduler's startup."""

import json
import re
from collections.abc import Mapping
from functools import cache, lru_cache
from typing import Any

import msgspec

from labctl.common.errors import InputError
from labctl.kube.config import advice, defaults, validation
from labctl.kube.config.decoder import decode
from labctl.kube.config.effective import Config
from labctl.kube.config.expansion import expand
from labctl.kube.config.field_errors import refuse
from labctl.kube.config.registry import NO_EXTRAS, Binary, Known
from labctl.kube.config.schema import GROUP, KIND
from labctl.kube.encoding import documents
from labctl.kube.encoding.first_document import split_first
from labctl.kube.objects.kinds import Object
from labctl.kube.versions.releases import Release

EMPTY = {"apiVersion": f"{GROUP}/v1", "kind": KIND}
MAX_BYTES = 1 << 20


@cache
def default(release: Release) -> Config:
    return from_document(EMPTY, release)


def parse(data: bytes, release: Release, source: str, *, extra_plugins: Known = NO_EXTRAS) -> Config:
    """Load a config file. `extra_plugins` gives the extension points of each plugin that is not in-tree."""
    return load(data, Binary(release, extra_plugins), source)


def from_document(
    document: Object, release: Release, source: str = "scheduler config", *, extra_plugins: Known = NO_EXTRAS
) -> Config:
    return build(document, Binary(release, extra_plugins), source)


def load(data: bytes, binary: Binary, source: str, overrides: Mapping[str, Any] = {}) -> Config:
    document, more = read(data, source)
    config = build(document, binary, source, overrides)
    ignored = ["the scheduler reads only the first document: the second is ignored"] * more
    return msgspec.structs.replace(config, warnings=ignored + config.warnings)


@lru_cache(maxsize=32)
def read(data: bytes, source: str) -> tuple[Any, bool]:
    """Return the file's first document, and whether another follows. The result is cached, so do not modify it."""
    if len(data) > MAX_BYTES:
        raise InputError(f"{source}: larger than the limit of {MAX_BYTES >> 20} MiB for a scheduler config")
    text = documents.text(data, source)
    is_config = KIND in text  # any other file may hold passwords, so errors must not quote its keys
    if is_config and re.match(rb"\s*\{", data):
        return _json(text.encode(), source), False
    first, more = split_first(text)
    found = documents.load(first.encode(), source, unique_keys=is_config)
    return found[0] if found else None, more


def read_mapping(data: bytes, source: str) -> Object:
    """Return the file's first document as it is written, without defaults, for editing."""
    document = read(data, source)[0]
    if not isinstance(document, dict):
        raise InputError(f"{source}: Object 'Kind' is missing: this is not a {KIND}")
    return document


def _json(data: bytes, source: str) -> Any:
    """Parse a file that starts with { as strict JSON, as the scheduler does: 1.0 is not an integer, and YAML fails."""
    try:
        json.loads(data, object_pairs_hook=_without_repeats)  # gives line numbers, and finds repeated keys
        return msgspec.json.decode(data)  # rejects NaN, as Go does
    except (ValueError, RecursionError) as error:
        raise InputError(f"{source}: json parse error: {error} (a file that starts with {{ must be JSON)") from None


def _without_repeats(pairs: list[tuple[str, Any]]) -> Object:
    found: Object = {}
    for key, value in pairs:
        if key in found:
            raise ValueError(f'duplicate field "{key}"')
        found[key] = value
    return found


def build(document: Any, binary: Binary, source: str, overrides: Mapping[str, Any] = {}) -> Config:
    """Decode, default, validate and expand a config document.

    `overrides` has flag values by dotted field path. They are applied after the defaults, so a zero stays zero.
    """
    try:
        decoded, unknown = decode(document, binary.release)
        warnings = list(advice.on_written(decoded, binary))
        defaults.complete(decoded, binary)
        for field, value in overrides.items():
            section, _, key = field.rpartition(".")
            (decoded[section] if section else decoded)[key] = value
        _ignore_extenders_resources(decoded)
        refuse(validation.problems(decoded, binary))
        return assemble(decoded, binary, warnings, unknown)
    except ValueError as error:
        raise InputError(f"{source}: {error}") from None


def assemble(document: Object, binary: Binary, warnings: list[str], unknown_fields: list[str]) -> Config:
    """Build the Config from a defaulted document: remove extenders' secrets, expand each profile and add warnings."""
    for extender in document.get("extenders", ()):
        extender.get("tlsConfig", {}).pop("keyData", None)
        extender["urlPrefix"] = re.sub("://[^/]*@", "://", extender["urlPrefix"])
    profiles = []
    for profile in document["profiles"]:
        try:
            profiles.append(expand(profile, binary))
        except ValueError as error:
            raise ValueError(f"creating profile for scheduler name {profile['schedulerName']}: {error}") from None
    enabled = {name for profile in document["profiles"] for name in defaults.enabled_anywhere(profile)}
    unknown_plugins = sorted(enabled - binary.plugins().keys())
    assumptions = list(advice.on_unknown(binary.release, unknown_plugins, unknown_fields))
    return Config(
        document=document,
        profiles=profiles,
        feature_gates=dict(binary.release.moved_gates),
        unknown_plugins=unknown_plugins,
        warnings=[*warnings, *advice.on_effective(document, profiles, binary), *assumptions],
        assumptions=assumptions,
        proved=binary.release.proved,
    )


def _ignore_extenders_resources(document: Object) -> None:
    """Replace each profile's ignoredResources with the resources that extenders mark as ignoredByScheduler."""
    managed = [
        resource for extender in document.get("extenders", ()) for resource in extender.get("managedResources", ())
    ]
    ignored = [resource["name"] for resource in managed if resource["ignoredByScheduler"]]
    for profile in document["profiles"] if ignored else ():
        entries = [entry for entry in profile.get("pluginConfig", ()) if entry["name"] == "NodeResourcesFit"]
        if not entries:
            raise ValueError("couldn't build extenders: can't find NodeResourcesFitArgs in plugin config")
        entries[0]["args"]["ignoredResources"] = ignored
