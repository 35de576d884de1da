"""What a run saw. `expect` is a pure function of this, so it can be judged again at any time."""

import re
from collections import Counter
from typing import Any

from msgspec import Struct

from labctl.kube.versions import releases

FORMAT = 1
PREDICTED = ", predicted"  # ends the label of the series that predicts the one before it


class TableFigure(Struct, tag="table"):
    title: str
    columns: list[str]
    rows: list[list[str]]


class Bars(Struct, tag="bars"):
    title: str
    series: dict[str, dict[str, int]]


class Curves(Struct, tag="curves"):
    title: str
    x_label: str
    y_label: str
    series: dict[str, list[tuple[int, int]]]


class Note(Struct, tag="note"):
    title: str
    text: str


class Moment(Struct, order=True):
    at: float  # seconds from the first of its time line
    subject: str
    what: str


class Timeline(Struct, tag="timeline"):
    title: str
    moments: list[Moment]

    @property
    def letters(self) -> dict[str, str]:
        """A mark for each thing that happened: the first of its letters that no earlier one has taken."""
        found: dict[str, str] = {}
        for what in dict.fromkeys(each.what for each in self.moments):
            free = (letter for letter in what.upper() if letter.isalpha() and letter not in found.values())
            found[what] = next(free, "*")
        return found


Figure = TableFigure | Bars | Curves | Note | Timeline


class Cited(Struct):
    value: str
    where: str | None = None  # file:line, or None for the model's own answer
    modelled: str | None = None  # the model's answer, where the source has to agree with it


Reading = dict[str, Cited]


class MovedFlag(Struct):
    flag: str
    field: str
    outcome: str


class Restart(Struct):
    """The scheduler after a change, as its hosts reported it."""

    processes: list[str]
    percentage: int
    profiles: list[str]
    moved: list[MovedFlag]


class SeenPod(Struct, omit_defaults=True):
    name: str
    node: str | None = None
    message: str | None = None  # why the scheduler left it pending
    # These three come from the scheduler's log, so they need --vmodule=schedule_one=2, and =3 for `attempts`.
    evaluated: int | None = None
    feasible: int | None = None
    attempts: int = 0
    best: list[str] = []  # the model's best nodes at this pod's turn in the replay
    nominated: str | None = None  # only from `lab.wait`

    @property
    def reasons(self) -> list[str]:
        """The filters' strings in the message, without the counts of nodes."""
        refusals = re.sub(r"^0/\d+ nodes are available: ", "", self.message or "").split(". ")[0].removesuffix(".")
        return [re.sub(r"^\d+ ", "", reason) for reason in re.split(r", (?=\d+ )", refusals) if reason]


class Prediction(Struct):
    counts: dict[str, int]
    messages: list[str]
    victims: list[str]
    feasible: list[int]
    sampled: bool  # the search stopped early, so which nodes it saw is hidden


class Placement(Struct):
    """Some pods, where they went, and where the model said that they would."""

    pods: list[SeenPod]  # those with a node first, in the order that they were bound
    victims: list[str]
    prediction: Prediction | None
    unmodelled: str | None = None  # why there is no prediction

    @property
    def counts(self) -> dict[str, int]:
        return dict(sorted(Counter(pod.node for pod in self.pods if pod.node).items()))

    @property
    def placed(self) -> int:
        return len([pod for pod in self.pods if pod.node])

    @property
    def pending(self) -> list[SeenPod]:
        return [pod for pod in self.pods if not pod.node]

    @property
    def evaluated(self) -> list[int]:
        """The distinct values of evaluatedNodes that the scheduler logged for these pods. 0 means not logged."""
        return sorted({pod.evaluated or 0 for pod in self.pods})

    @property
    def feasible(self) -> list[int]:
        """The distinct values of feasibleNodes that the scheduler logged for these pods. 0 means not logged."""
        return sorted({pod.feasible or 0 for pod in self.pods})

    @property
    def summary(self) -> str:
        parts = [f"{count} on {node}" for node, count in self.counts.items()]
        if len(parts) > 4:
            parts = [f"{self.placed} on {len(parts)} nodes"]
        parts += [f"{len(self.pending)} pending"] * bool(self.pending) + [f"{name} evicted" for name in self.victims]
        return ", ".join(parts)

    @property
    def pod(self) -> SeenPod:
        """The pod, where just one was placed."""
        (only,) = self.pods
        return only

    def named(self, name: str) -> SeenPod:
        return next(pod for pod in self.pods if pod.name == name)


class RecordedRefusal(Struct):
    plugin: str
    code: str
    reasons: list[str]


class RecordedPreemption(Struct):
    node: str
    victims: list[str]  # each as namespace/name


class ModelAnswer(Struct):
    """The model's answer for one pod, as `labctl explain` gives it."""

    feasible: list[str]
    best: list[str]
    scores: dict[str, dict[str, int]]
    rejected: dict[str, RecordedRefusal]
    message: str | None
    preemption: RecordedPreemption | None = None

    def total(self, node: str) -> int:
        return sum(self.scores[node].values())

    @property
    def arithmetic(self) -> str:
        """Each node's points, from just the plugins that tell the nodes apart."""
        rows = list(self.scores.values())
        deciding = [plugin for plugin in (rows[0] if rows else ()) if len({row.get(plugin) for row in rows}) > 1]
        sums = (
            f"{node} gets {' + '.join(str(row[plugin]) for plugin in deciding)}"
            + f" = {sum(row[plugin] for plugin in deciding)}" * (len(deciding) > 1)
            for node, row in self.scores.items()
        )
        return f"From {' + '.join(deciding)}: {', '.join(sums)}." if deciding else "No plugin tells the nodes apart."


class Record(Struct):
    exercise: str
    target: str
    version: str  # the target's Kubernetes version
    release: str  # the release that modelled it
    started: str
    topology: str | None = None  # None where the nodes are a real cluster's own
    format: int = FORMAT
    status: str = "skip"  # as judged when the run ended
    skipped: str | None = None
    readings: dict[str, Reading] = {}
    restarts: dict[str, Restart] = {}
    placements: dict[str, Placement] = {}
    verdicts: dict[str, ModelAnswer] = {}
    timelines: dict[str, list[Moment]] = {}
    facts: dict[str, Any] = {}
    figures: list[Figure] = []
    finding: str | None = None  # what the run showed, in a sentence or two
    source: str | None = None  # the release of the tree that was read, where the tree says
    varied: bool = False  # the exercise had a learner's own numbers, for which no expected outputs are recorded

    @property
    def exactly_modelled(self) -> bool:
        return self.version == releases.named(self.release).version

    @property
    def read_another_release(self) -> bool:
        return self.source is not None and not self.version.startswith(f"{self.source}.")

    @property
    def both_releases(self) -> str:
        source = f"is of Kubernetes {self.source}" if self.source else "does not say its release"
        return f"the source {source}, and the cluster runs {self.version}"


def as_text(value: object) -> str:
    """A JSON value as a person would write it, for a table's cell or a check."""
    match value:
        case str():
            return value
        case dict() if value:
            return "; ".join(f"{key}: {_inner(item)}" for key, item in value.items())
        case list() | tuple() if value:
            return ", ".join(map(_inner, value))
        case None | dict() | list() | tuple():
            return "none"
        case bool():
            return "yes" if value else "no"
        case _:
            return str(value)


def _inner(value: object) -> str:
    return f"({as_text(value)})" if value and isinstance(value, (dict, list, tuple)) else as_text(value)
