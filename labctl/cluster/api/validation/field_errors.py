"""The API server's ways to refuse a field."""

import msgspec

from labctl.kube.objects.fields import FieldError


def required(field: str, detail: str = "") -> FieldError:
    return FieldError(field, f"Required value: {detail}" if detail else "Required value")


def invalid_value(field: str, value: object, detail: str) -> FieldError:
    return FieldError(field, f"Invalid value: {_shown(value)}: {detail}")


def one_of(field: str, value: object, *supported: str) -> None:
    """A value that is left out gets a default, and so passes."""
    if value and value not in supported:
        choices = ", ".join(map(_shown, supported))
        raise FieldError(field, f"Unsupported value: {_shown(value)}: supported values: {choices}")


def _shown(value: object) -> str:
    return msgspec.json.encode(value).decode()
