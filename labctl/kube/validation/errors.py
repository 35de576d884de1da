"""The errors with which the API server refuses a field or an object, in its own words."""

from collections.abc import Iterator
from contextlib import contextmanager

import msgspec

from labctl.common.errors import ApiError, InputError
from labctl.kube.objects.fields import FieldError
from labctl.kube.objects.kinds import KINDS, Object


class Forbidden(FieldError):
    """A refusal by an admission plugin (status 403), as opposed to a validation error (status 422)."""


def required(field: str, detail: str = "") -> FieldError:
    return FieldError(field, f"Required value: {detail}" if detail else "Required value")


def invalid_value(field: str, value: object, detail: str) -> FieldError:
    return FieldError(field, f"Invalid value: {_shown(value)}: {detail}")


def one_of(field: str, value: object, *supported: str) -> None:
    """Refuse a value that is not supported. An empty value passes, because it gets a default."""
    if value and value not in supported:
        raise unsupported(field, value, *supported)


def unsupported(field: str, value: object, *supported: str) -> FieldError:
    choices = ", ".join(map(_shown, supported))
    return FieldError(field, f"Unsupported value: {_shown(value)}: supported values: {choices}")


def _shown(value: object) -> str:
    return msgspec.json.encode(value).decode()


def resource(kind: str) -> str:
    """Return the name of a kind's API resource, such as `pods` or `deployments.apps`."""
    return KINDS[kind].plural + _group(kind)


def invalid(kind: str, name: object, error: InputError) -> ApiError:
    return ApiError(422, f'{kind}{_group(kind)} "{name}" is invalid: {error}')


def forbidden(kind: str, name: str, reason: object) -> ApiError:
    return ApiError(403, f'{resource(kind)} "{name}" is forbidden: {reason}')


def namespace_is_terminating(namespace: str) -> str:
    return f"unable to create new content in namespace {namespace} because it is being terminated"


def _group(kind: str) -> str:
    group = KINDS[kind].api_version.rpartition("/")[0]
    return group and f".{group}"


@contextmanager
def refusals(obj: Object) -> Iterator[None]:
    """Turn a FieldError about `obj` that the block raises into the ApiError that the API server would send."""
    try:
        yield
    except Forbidden as error:
        raise forbidden(obj["kind"], obj["metadata"].get("name", ""), error) from None
    except FieldError as error:
        raise invalid(obj["kind"], obj["metadata"].get("name", ""), error) from None
