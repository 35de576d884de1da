"""The record of what one run of an exercise observed. `expect` reads only this, so it can be rerun offline."""

import re
from collections import Counter
from typing import Any

from msgspec import Struct

from labctl.kube.versions import releases

FORMAT = 1
PREDICTED = ", predicted"  # the suffix that labels a chart series as the prediction for the previous series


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
    """One event on a timeline: what happened to `subject`, which is a pod or the scheduler."""

    at: float  # seconds since the first moment of the timeline
    subject: str
    what: str


class Timeline(Struct, tag="timeline"):
    title: str
    moments: list[Moment]

    @property
    def letters(self) -> dict[str, str]:
        """A letter to plot for each kind of event: the first letter of its name that is not yet taken."""
        found: dict[str, str] = {}
        for what in dict.fromkeys(each.what for each in self.moments):
            free = (letter for letter in what.upper() if letter.isalpha() and letter not in found.values())
            found[what] = next(free, "*")
        return found


Figure = TableFigure | Bars | Curves | Note | Timeline


class Cited(Struct):
    """One fact that `lab.read` looked up in the Kubernetes source, or took from the simulator."""

    value: str
    where: str | None = None  # file:line, or None if the value came from the simulator
    modelled: str | None = None  # the simulator's value, if the source is expected to match it


Reading = dict[str, Cited]


class MovedFlag(Struct):
    """A scheduler flag, the config field that replaces it, and what labctl did with the flag."""

    flag: str
    field: str
    outcome: str


class Restart(Struct):
    """The scheduler's processes and settings after a `lab.configure` call, as its hosts reported them."""

    processes: list[str]
    percentage: int
    profiles: list[str]
    moved: list[MovedFlag]


class SeenPod(Struct, omit_defaults=True):
    """What became of one pod: its node, or the reason that it is Pending."""

    name: str
    node: str | None = None
    message: str | None = None  # why the scheduler left it pending
    # These three come from the scheduler's log, so they need --vmodule=schedule_one=2, and =3 for `attempts`.
    evaluated: int | None = None
    feasible: int | None = None
    attempts: int = 0
    best: list[str] = []  # the top-scoring nodes when the simulator replayed this pod's binding
    nominated: str | None = None  # only from `lab.wait`

    @property
    def reasons(self) -> list[str]:
        """The filters' reasons in the scheduler's message, without the counts of nodes."""
        refusals = re.sub(r"^0/\d+ nodes are available: ", "", self.message or "").split(". ")[0].removesuffix(".")
        return [re.sub(r"^\d+ ", "", reason) for reason in re.split(r", (?=\d+ )", refusals) if reason]


class Prediction(Struct):
    """What the simulator predicted for a placement, before the pods were created."""

    counts: dict[str, int]
    messages: list[str]
    victims: list[str]
    feasible: list[int]
    sampled: bool  # whether the scheduler scored only some nodes, so that the chosen node cannot be predicted


class Placement(Struct):
    """The result of `lab.place`: where some pods went, and where the simulator predicted that they would go."""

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
    def strays(self) -> list[SeenPod]:
        """The pods that went to a node that was not among the best, by the simulator's scores."""
        return [pod for pod in self.pods if pod.node and pod.node not in pod.best]

    @property
    def differs_only_by_ties(self) -> bool:
        """Whether the pods per node differ from the prediction, although every pod went to one of the best nodes."""
        if not self.prediction or self.prediction.sampled or self.strays:
            return False
        return self.counts != self.prediction.counts and self.placed == sum(self.prediction.counts.values())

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
        """The placement's only pod. Use this only if exactly one pod was placed."""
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
    """The simulator's filter results and scores for one pod, as `labctl explain` shows them."""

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
        """A sentence that adds up each node's points, from only the plugins whose scores differ between nodes."""
        rows = list(self.scores.values())
        deciding = [plugin for plugin in (rows[0] if rows else ()) if len({row.get(plugin) for row in rows}) > 1]
        sums = (
            f"{node} gets {' + '.join(str(row[plugin]) for plugin in deciding)}"
            + f" = {sum(row[plugin] for plugin in deciding)}" * (len(deciding) > 1)
            for node, row in self.scores.items()
        )
        return (
            f"Points from {' + '.join(deciding)}: {', '.join(sums)}."
            if deciding
            else "Every plugin gives all nodes the same score."
        )


class Effort(Struct):
    """What one task or challenge took a learner."""

    name: str  # the task's text, or the challenge's goal
    challenge: bool
    tries: int = 0  # how often labctl checked the learner's work
    hints: int = 0
    by_labctl: bool = False  # whether the learner had labctl do it


class ChallengeResult(Struct):
    """The result of `lab.challenge`: what was wrong before and after the fix, which is empty if nothing was."""

    before: str
    reasons: list[str]  # the scheduler's reasons for the pods that were Pending before the fix
    after: str


class Record(Struct):
    """Everything that one run of an exercise observed. Its field names are a stored format."""

    exercise: str
    target: str
    version: str  # the target's Kubernetes version
    release: str  # the simulated release that made the predictions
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
    source: str | None = None  # the release of the --source tree, if the tree states it
    varied: bool = False  # whether `lab.vary` changed any number, so that expected outputs do not apply
    challenge: ChallengeResult | None = None
    efforts: list[Effort] = []  # only from `labctl learn`

    @property
    def exactly_modelled(self) -> bool:
        """Whether the target ran the very patch version that the simulator follows."""
        return self.version == releases.named(self.release).version

    @property
    def read_another_release(self) -> bool:
        """Whether the --source tree is of a different release from the target."""
        return self.source is not None and not self.version.startswith(f"{self.source}.")

    @property
    def both_releases(self) -> str:
        """A phrase that names the releases of the --source tree and of the target."""
        source = f"is of Kubernetes {self.source}" if self.source else "does not say its release"
        return f"the source {source}, and the cluster runs {self.version}"


def as_text(value: object) -> str:
    """Format a JSON value as readable text, for a table cell or a check."""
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
