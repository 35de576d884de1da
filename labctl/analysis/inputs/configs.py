"""A scheduler config from the file that a user names: as it is, or inside a ConfigMap among other objects."""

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
    """The config's own bytes, and a name for it in messages."""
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
    data = obj.get("data") if obj["kind"] == "ConfigMap" else None
    entries = data.items() if isinstance(data, dict) else ()
    return {name: text for name, text in entries if isinstance(text, str) and re.search(_CONFIG, text)}
