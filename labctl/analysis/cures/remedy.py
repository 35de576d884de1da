"""A cure as `simulate` and `explain` report it. The fields are also the keys of their JSON output."""

from typing import Literal

from msgspec import Struct

from labctl.kube.objects.kinds import Object


class ObjectEdit(Struct, frozen=True):
    """What a cure does to one object."""

    object: str  # Kind/namespace/name, or Kind/name
    action: Literal["patch", "recreate", "create", "delete"]  # "recreate" if the API does not let the fields change
    patch: Object = {}  # a strategic merge patch, as `kubectl patch` takes it, or the whole object to create
    yaml: str = ""  # the same as lines of YAML


class Remedy(Struct, frozen=True, rename="camel", kw_only=True):
    """A set of changes that, made together, solve a problem."""

    changes: list[str]
    edits: list[ObjectEdit] = []
    loses_data: bool = False
    causes_downtime: bool = False
    caveats: list[str] = []  # what the cure costs, in sentences. They mention any loss of data and any downtime.
