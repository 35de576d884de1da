"""XML and HTML that stay well formed whatever text is in them."""

import re
from xml.etree import ElementTree as ET

_FORBIDDEN = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\ufffe\uffff]")


def xml_bytes(root: ET.Element) -> bytes:
    """ElementTree escapes markup, but lets through the control characters that XML has no way to write."""
    ET.indent(root)
    return _FORBIDDEN.sub("\ufffd", ET.tostring(root, "unicode")).encode() + b"\n"


def html_bytes(root: ET.Element) -> bytes:
    """The text of a `style` element is written as it is, so that must be labctl's own."""
    return b"<!doctype html>\n" + _FORBIDDEN.sub("\ufffd", ET.tostring(root, "unicode", method="html")).encode() + b"\n"
