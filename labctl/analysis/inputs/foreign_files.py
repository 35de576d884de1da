"""Tells a damaged manifest from the other files that a folder may hold, as a support bundle or a chart does."""

import re

from labctl.kube.objects.kinds import KINDS, Object

_READ_KINDS = {name for name, kind in KINDS.items() if kind.affects_scheduling} | {"CronJob", "HorizontalPodAutoscaler"}
_READ_VERSIONS = [KINDS[name].api_version for name in _READ_KINDS & KINDS.keys()]


def must_be_read(obj: Object) -> bool:
    """Whether a parsed object is of a kind that the simulator reads or, if it has no kind, of such a kind's API."""
    if kind := obj.get("kind"):
        return str(kind).removesuffix("List") in _READ_KINDS
    return obj.get("apiVersion") in _READ_VERSIONS and resembles_object(obj)


def resembles_object(obj: Object) -> bool:
    return "kind" in obj or len(obj.keys() & {"apiVersion", "metadata", "spec"}) > 1


def text_must_be_read(data: bytes) -> bool:
    """Like `must_be_read`, for a file that cannot be parsed."""
    if kinds := {each.removesuffix("List") for each in _values(data, "kind")} - {""}:
        return not kinds.isdisjoint(_READ_KINDS)
    return not _values(data, "apiVersion").isdisjoint(_READ_VERSIONS)


def text_resembles_object(data: bytes) -> bool:
    return bool(_values(data, "(?:kind|apiVersion)"))


def may_change_verdict(data: bytes) -> bool:
    """Whether an unusable file seems to hold pods or nodes, or objects that were written to be applied."""
    return bool(_values(data, "(?:image|allocatable)")) or not _values(data, "(?:uid|resourceVersion)")


def _values(data: bytes, field: str) -> set[str]:
    """Return the first word of each value of a field in JSON or YAML text, which may be UTF-16."""
    pattern = rf"""(?m)(?:^[- \t]*|[{{,]\s*)["']?{field}["']?\s*:[ \t]*["']?([\w./-]*)"""
    return {each.decode() for each in re.findall(pattern.encode(), data.replace(b"\0", b""))}
