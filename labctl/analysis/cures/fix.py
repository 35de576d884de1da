"""A change that is proposed as a cure, or as part of one, and has yet to be proved."""

import re
from collections.abc import Callable, Sequence
from enum import IntEnum
from typing import NamedTuple

from labctl.kube.objects.fields import merge
from labctl.kube.objects.kinds import Object, Ref


class Rank(IntEnum):
    """How much a fix gives up. The mildest comes first."""

    KEEPS_THE_PODS = 0  # the pods keep their resources and their rules
    INTERRUPTS = 1  # as above, but all of them stop for a while
    CHANGES_THE_PODS = 2  # they request less, or may run where they could not before
    ADDS_NODES = 3
    DOUBTFUL = 4  # it takes devices from the pods, or puts them on the control plane
    LOSES_DATA = 5
    LAST_RESORT = 6  # it defeats a workload's purpose, so it is offered only if nothing else works


class Fix(NamedTuple):
    """One proposed change, described for the user by `text`.

    `edit` modifies the object that `target` names, in place. A fix may also `create` and `delete` objects.
    """

    text: str
    target: str = ""
    edit: Callable[[Object], object] | None = None
    create: Sequence[Object] = ()
    delete: Sequence[str] = ()
    rank: Rank = Rank.CHANGES_THE_PODS
    caveat: str = ""
    loses_data: bool = False
    causes_downtime: bool = False

    @property
    def last_resort(self) -> bool:
        return self.rank is Rank.LAST_RESORT

    @property
    def topic(self) -> str:
        return topic_of(self.text)


def topic_of(text: str) -> str:
    """Return a fix's text without its amounts. Fixes with one topic are stronger or weaker forms of each other."""
    return re.sub(r"(?<= )\d\S*", "", text)


def setting(text: str, ref: Ref, spec: Object, rank: Rank = Rank.KEEPS_THE_PODS) -> Fix:
    """Return a fix that merges `spec` into an object's spec. A value of None removes a field."""
    return Fix(text, "/".join(ref), lambda obj: obj.update(merge(obj, {"spec": spec})), rank=rank)


def ref_named(target: str) -> Ref:
    kind, _, key = target.partition("/")
    return Ref(kind, key)
