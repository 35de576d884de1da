"""Keeps XML and HTML output well formed, whatever text it contains."""

import re
from xml.etree import ElementTree as ET

_FORBIDDEN = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\ufffe\uffff]")


def without_controls(markup: str) -> str:
    """Replace the control characters that XML and HTML cannot hold. ElementTree and Jinja both let them through."""
    return _FORBIDDEN.sub("\ufffd", markup)


def xml_bytes(root: ET.Element) -> bytes:
    ET.indent(root)
    return without_controls(ET.tostring(root, "unicode")).encode() + b"\n"
