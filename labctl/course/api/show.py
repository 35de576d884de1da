"""`lab.show`: tables, charts and notes, which are printed at once and kept in the record for the notebook."""

import re
from collections.abc import Iterable, Mapping, Sequence

from labctl.course.narrator import Narrator
from labctl.course.records.comparison import compare_up_to_ties
from labctl.course.records.record import PREDICTED, Bars, Curves, Figure, Note, Record, TableFigure, Timeline, as_text
from labctl.course.source.tree import PACKAGE

# Misleading parts of the scheduler's messages, as {pattern: (title, explanation)}. They are not why the pod is Pending.
MISLEADING_PHRASES = {
    "no new claims to deallocate": (
        'Why "no new claims to deallocate"?',
        "It is not the reason that the pod is Pending. DynamicResources, the plugin for devices such as GPUs, adds "
        "it when no node fits a pod that claims no device.",
    ),
    "still not schedulable": (
        'Why "still not schedulable"?',
        "It is not a second reason. DynamicResources, the plugin for devices, adds it when it found none of the pod's "
        "claims that it could free for another try.",
    ),
    r"\. not found$": (
        'Why "not found"?',
        "An earlier PreFilter plugin refused the pod, so DynamicResources' PreFilter never ran. Its PostFilter then "
        "cannot find the state that its PreFilter stores, and reports that. Nothing in your cluster is missing.",
    ),
}


class Show:
    """Adds figures to the run's record, and prints them."""

    def __init__(self, record: Record, narrator: Narrator) -> None:
        self._record, self._narrator = record, narrator

    def text(self, title: str, text: str) -> None:
        self._add(Note(str(title), str(text)))

    def finding(self, text: str) -> None:
        """Set the conclusion that a passing run prints at its end. Without one, the run prints the claim."""
        self._record.finding = str(text)

    def table(self, title: str, columns: Sequence[str], rows: Iterable[Iterable[object]]) -> None:
        cells = [["-" if cell is None else as_text(cell) for cell in row] for row in rows]
        self._add(TableFigure(str(title), list(map(str, columns)), cells))

    def curves(self, title: str, x: str, y: str, series: Mapping[str, Mapping[int, int]]) -> None:
        self._add(Curves(title, x, y, {label: sorted(points.items()) for label, points in series.items()}))

    def timeline(self, title: str, label: str) -> None:
        self._add(Timeline(title, self._record.timelines[label]))

    def placements(self, title: str, *labels: str) -> None:
        """Show the pods per node for each of these placements, beside the simulator's prediction."""
        series = {}
        for label in labels:
            placement = self._record.placements[label]
            series[label] = placement.counts
            if placement.prediction:
                series[label + PREDICTED] = placement.prediction.counts
        self._add(Bars(title, series))
        if tied := [label for label in labels if self._record.placements[label].differs_only_by_ties]:
            self.text(
                f"Why the prediction differs for: {as_text(tied)}",
                "Some nodes tied for the highest score, and the scheduler may pick any of those. Every pod went to "
                "one of the best nodes, so the prediction holds.",
            )

    def comparison(self, title: str, first: str, second: str) -> None:
        """Show two placements of one workload, where they first differ, and the node counts in the log, if any."""
        one, other = self._record.placements[first], self._record.placements[second]
        self.placements(title, first, second)
        before, after = one.counts, other.counts
        changes = {node: after.get(node, 0) - before.get(node, 0) for node in sorted(before | after)}
        counts = ", ".join(f"{node} {change:+}" for node, change in changes.items() if change) or "None in the counts"
        self.text("The difference", f"{counts}. {compare_up_to_ties(one, other).explanation}")
        if any(one.evaluated + other.evaluated):
            rows = [(first, one.evaluated, one.feasible), (second, other.evaluated, other.feasible)]
            self.table("What the log says of each pod", ["run", "evaluatedNodes", "feasibleNodes"], rows)

    def moved_flags(self, title: str, label: str) -> None:
        """Show which of the scheduler's flags became fields of its config file in a `lab.configure` call."""
        rows = [(moved.flag, moved.field, moved.outcome) for moved in self._record.restarts[label].moved]
        self.table(title, ["flag", "config field", "outcome"], rows)

    def refusals(self, title: str, *labels: str) -> None:
        """Show the scheduler's message for the Pending pods of these placements. A single pod is named."""
        pending = {label: self._record.placements[label].pending for label in labels}
        rows = [
            (label, len(pods) if len(self._record.placements[label].pods) > 1 else pods[0].name, pods[0].message)
            for label, pods in pending.items()
            if pods
        ]
        if rows:
            self.table(title, ["placement", "pending", "the scheduler's message"], rows)
        for pattern, meaning in MISLEADING_PHRASES.items():
            if any(re.search(pattern, message or "") for _, _, message in rows):
                self.text(*meaning)

    def scores(self, title: str, label: str) -> None:
        """Show the weighted scores, by plugin and node, from the `lab.model.explain` call with this label."""
        verdict = self._record.verdicts[label]
        nodes = list(verdict.scores)
        plugins = dict.fromkeys(plugin for scores in verdict.scores.values() for plugin in scores)
        rows = [[plugin, *(verdict.scores[node].get(plugin, 0) for node in nodes)] for plugin in plugins]
        self.table(title, ["plugin", *nodes], [*rows, ["total", *map(verdict.total, nodes)]])

    def rejections(self, title: str, label: str) -> None:
        """Show which plugin rejected each node, from the `lab.model.explain` call with this label."""
        verdict = self._record.verdicts[label]
        rows = [(node, refusal.plugin, as_text(refusal.reasons)) for node, refusal in verdict.rejected.items()]
        rows += [(node, "-", "feasible") for node in verdict.feasible]
        self.table(title, ["node", "rejected by", "why"], sorted(rows))

    def reading(self, title: str, label: str) -> None:
        """Show what a `lab.read` call found, with its place in the Kubernetes source if there is one."""
        reading = self._record.readings[label]
        if any(cited.where for cited in reading.values()):
            rows = [(k, f"{c.value}\n" + (c.where or "").removeprefix(f"{PACKAGE}/")) for k, c in reading.items()]
            self.table(title, ["", f"value, and where it is under {PACKAGE}"], rows)
        else:
            rows = [(what, cited.value) for what, cited in reading.items()]
            self.table(f"{title} (from labctl's simulator)", ["", "value"], rows)

    def _add(self, figure: Figure) -> None:
        self._record.figures.append(figure)
        self._narrator.figure(figure)
