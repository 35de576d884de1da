"""Conformance cases, the real scheduler's decisions for them, and the recording files that store both."""

import gzip
import re
import zlib
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct

from labctl.common.errors import InputError
from labctl.common.formats import StoredFormat
from labctl.common.writing import OutputKind
from labctl.kube.objects.kinds import Object, key

VERSION = 1


class Case(Struct, frozen=True, rename="camel"):
    """A cluster, a scheduler config and the pods to schedule.

    The objects are as a user would write them, before the API server's defaults and admission.
    """

    name: str
    kube_version: str
    config: Object
    objects: list[Object]
    pods: list[Object]  # scheduled one at a time, in this order
    sequence: bool = False  # whether each placed pod stays on its node while the later pods are scheduled


class RealDecision(Struct, frozen=True, rename="camel", omit_defaults=True):
    """What the real scheduler did on its first attempt at a pod."""

    attempted: bool = True
    node: str | None = None
    feasible_nodes: int = 0
    scores: dict[str, dict[str, int]] = {}  # by node and plugin, without zeros; empty if only one node was feasible
    message: str | None = None
    nominated_node: str | None = None
    victims: list[str] = []
    allocations: dict[str, Object] = {}  # by key, the status.allocation of each claim that was allocated for the pod


class DecisionRecording(Struct, frozen=True):
    """One case, with the real scheduler's decision for each of its pods by pod key."""

    version: int
    case: Case
    answers: dict[str, RealDecision]

    def __post_init__(self) -> None:
        if list(self.answers) != [key(pod) for pod in self.case.pods]:
            raise ValueError("the recorded answers do not match the case's pods")


def encode(recordings: Iterable[Struct]) -> bytes:
    return gzip.compress(msgspec.json.Encoder().encode_lines(recordings), mtime=0)


def recording_output(name: str, field: str) -> OutputKind:
    """Return the kind of output for the recordings that have this field after their version."""

    def recognises(path: Path) -> bool:
        with suppress(OSError, EOFError, zlib.error), gzip.open(path) as file:
            return bool(re.match(rb'\{"version":\d+,"%b":' % field.encode(), file.read(64)))
        return False

    return OutputKind(name, recognises)


def lines_of(path: Path) -> list[bytes]:
    try:
        return gzip.decompress(path.read_bytes()).splitlines()
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{path} is not a readable recording: {error}") from None


def read(path: Path) -> list[DecisionRecording]:
    return [StoredFormat("recording", VERSION).decode(line, DecisionRecording, path) for line in lines_of(path)]
