"""Reads a scheduler config from a file that holds either the config itself or a ConfigMap that contains it."""

import re
from pathlib import Path

from labctl.analysis.inputs import files
from labctl.common.errors import InputError
from labctl.kube.config.schema import KIND
from labctl.kube.encoding import documents
from labctl.kube.objects.kinds import Object

_CONFIG = rf"""\bkind["']?\s*:\s*["']?{KIND}\b"""
_CONFIG_MAP = r"""(?m)^[^#\n]*\bkind["']?\s*:\s*["']?ConfigMap"""


def read(path: Path) -> tuple[bytes, str]:
    return unwrapped(files.read_bytes(path), files.source_of(path))


def unwrapped(data: bytes, source: str) -> tuple[bytes, str]:
    """Return the config's bytes, taken out of a ConfigMap if need be, and the name to use for it in messages."""
    if not re.search(_CONFIG_MAP, documents.text(data, source)):
        return data, source
    objects = list(files.parse(data, source).objects())
    if objects and objects[0]["kind"] == KIND:
        return data, source
    found = {
        f"{name} in ConfigMap {(obj.get('metadata') or {}).get('name')}": text
        for obj in objects
        for name, text in in_config_map(obj).items()
    }
    if not found:
        raise InputError(f"{source}: no ConfigMap in it holds a {KIND}")
    if len(found) > 1:
        raise InputError(f"{source} holds several scheduler configs: {', '.join(found)}. Give a file with one.")
    ((name, text),) = found.items()
    return text.encode(), f"{source}, {name}"


def in_config_map(obj: Object) -> dict[str, str]:
    """Return the entries of a ConfigMap that hold a scheduler config. Any other kind of object has none."""
    data = obj.get("data") if obj["kind"] == "ConfigMap" else None
    entries = data.items() if isinstance(data, dict) else ()
    return {name: text for name, text in entries if isinstance(text, str) and re.search(_CONFIG, text)}
