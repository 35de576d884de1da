"""Decodes a config document strictly, as kube-scheduler does, and fills in the schema's defaults."""

import binascii
from typing import Any

from labctl.common.errors import suggestion
from labctl.kube.config.schema import (
    ARGS,
    BIND_ADDRESSES,
    CONFIGURATION,
    GROUP,
    KIND,
    PLUGIN_CONFIG,
    ZEROS,
    Field,
    Many,
    Map,
    Struct,
    Type,
    args_type,
    versions,
)
from labctl.kube.encoding import gotext
from labctl.kube.encoding.gotext import quote
from labctl.kube.objects.kinds import Object
from labctl.kube.versions.releases import Release

_JSON_KINDS = {bool: "bool", int: "number", float: "number", str: "string", list: "array", dict: "object"}
_EXPECTED = {"bool": "bool", "int32": "number", "int64": "number", "float32": "number"}
_TYPE_META = ("apiVersion", "kind")


def decode(document: Any, release: Release) -> tuple[Object, list[str]]:
    """Return the decoded document and its unknown fields, or raise ValueError with the binary's error.

    Unknown fields are an error unless labctl was not tested against this release.
    """
    decoder = Decoder(release.minor, _version(document, release.minor))
    body = decoder.struct({k: v for k, v in document.items() if k not in _TYPE_META}, CONFIGURATION, "")
    if decoder.unknown and release.proved:
        raise ValueError(f"strict decoding error: {', '.join(decoder.unknown)}")
    return {"apiVersion": document["apiVersion"], "kind": KIND, **body}, decoder.unknown


def version_of(document: Object) -> str:
    return str(document["apiVersion"]).rpartition("/")[2]


def _version(document: Any, minor: int) -> str:
    start = f"start the file with the lines `apiVersion: {GROUP}/v1` and `kind: {KIND}`"
    if not isinstance(document, dict) or not document.get("kind"):
        raise ValueError(f"Object 'Kind' is missing: {start}")
    if not document.get("apiVersion"):
        raise ValueError(f"Object 'apiVersion' is missing: {start}")
    kind, api_version = document["kind"], document["apiVersion"]
    if kind != KIND or api_version not in [f"{GROUP}/{version}" for version in versions(minor)]:
        dropped = "".join(f", and remove {key}" for key in BIND_ADDRESSES if key in document)
        cure = f"use apiVersion {GROUP}/v1{dropped}" if kind == KIND else f"expected kind {KIND}"
        raise ValueError(f"no kind {quote(kind)} is registered for version {quote(api_version)}: {cure}")
    return version_of(document)


class Decoder:
    """Decodes values against the schema of one release and API version, collecting unknown fields in `unknown`."""

    def __init__(self, minor: int, version: str) -> None:
        self.minor = minor
        self.version = version
        self.unknown: list[str] = []

    def fields(self, struct: Struct) -> dict[str, Field]:
        names = [key for key, field in struct.fields.items() if self.minor in field.span]
        return {key: struct.fields[key] for key in names if key not in BIND_ADDRESSES or self.version == "v1beta2"}

    def args_type(self, plugin: str) -> Struct | None:
        return args_type(plugin, self.minor)

    def struct(self, given: Object, struct: Struct, path: str) -> Object:
        fields = self.fields(struct)
        for key in sorted(given.keys() - fields.keys()):
            hint = f" (not in {self.version} of 1.{self.minor})" if key in struct.fields else suggestion(key, fields)
            self.unknown.append(f"unknown field {quote(path + key)}{hint}")
        decoded = {key: self.field(given, key, field, path) for key, field in fields.items()}
        if struct is PLUGIN_CONFIG and self.args_type(decoded["name"]):
            decoded["args"] = self.args(decoded["name"], given.get("args"), f"{path}args")
        return {key: value for key, value in decoded.items() if value is not None}

    def field(self, given: Object, key: str, field: Field, path: str) -> Any:
        value = given.get(key)
        if value is None:
            # Go parses null as an empty string for a duration that is not a pointer.
            value = "" if key in given and field.type == "duration" and field.absent else field.absent
        if value is None:
            return None
        value = self.value(value, field.type, path + key)
        if value == [] or (field.zero is not None and value in ZEROS.values()):
            return None if field.zero is None else self.value(field.zero, field.type, path + key)
        return value

    def value(self, value: Any, type: Type, path: str) -> Any:
        if type == "any":
            return value
        if value is None:
            value = ZEROS[type] if isinstance(type, str) else {}
        if type == "bytes" and isinstance(value, list):  # Go also accepts a list of numbers as bytes
            value = binascii.b2a_base64(bytes(self.value(value, Many("int32"), path))).decode().strip()
        _check_kind(value, type, path)
        if isinstance(type, Struct):
            return self.struct(value, type, f"{path}.")
        if isinstance(type, Many):
            return [self.value(item, type.item, f"{path}[{index}]") for index, item in enumerate(value)]
        if isinstance(type, Map):
            return {key: self.value(item, type.item, f"{path}.{key}") for key, item in value.items()}
        try:
            return _scalar(value, type)
        except ValueError as error:
            raise ValueError(f"{path}: {error}") from None

    def args(self, plugin: str, given: Any, path: str) -> Object:
        """Decode an in-tree plugin's args, and drop their optional apiVersion and kind."""
        struct, given = ARGS[f"{plugin}Args"], {} if given is None else given
        _check_kind(given, struct, path)
        for key, expected in (("apiVersion", f"{GROUP}/{self.version}"), ("kind", struct.name)):
            if given.get(key) not in (None, "", expected):
                problem = f"args for plugin {plugin} were not of type {struct.name}.{GROUP}"
                raise ValueError(f"{path}.{key}: {problem}: expected {expected}, got {quote(given[key])}")
        return self.struct({k: v for k, v in given.items() if k not in _TYPE_META}, struct, f"{path}.")


def _check_kind(value: Any, wanted: Type, path: str) -> None:
    if isinstance(wanted, str):
        expected, name = _EXPECTED.get(wanted, "string"), str(wanted)
    else:
        expected = name = "array" if isinstance(wanted, Many) else "object"
    found = _JSON_KINDS.get(type(value), "object")
    if found != expected:
        cure = {"string": " (put it in quotes)", "duration": " (such as 15s)"}.get(name, "")
        raise ValueError(f"json: cannot unmarshal {found} into Go struct field {path} of type {name}{cure}")


def _scalar(value: Any, type: str) -> Any:
    if type in ("int32", "int64") and not (isinstance(value, int) and gotext.fits(value, int(type[3:]))):
        raise ValueError(f"json: cannot unmarshal number {value} into Go struct field of type {type}")
    if type == "float32":
        return gotext.float32(value)
    if type == "duration":
        return gotext.duration(value)
    if type == "bytes":
        try:
            binascii.a2b_base64(value.replace("\n", "").replace("\r", ""), strict_mode=True)
        except ValueError:
            raise ValueError("illegal base64 data") from None
        return value or None
    return value
