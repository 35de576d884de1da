"""`lab.ask`: the questions that `labctl learn` asks. `labctl run` ignores them.

An exercise asks just after a step, and passes what really happened as the answer. labctl has not yet shown the learner
the step's outcome at that point.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from labctl.common.errors import InputError
from labctl.course.api.nodes import Node
from labctl.course.learning.questions import ALL, NONE, Kind, Question
from labctl.course.records.record import SeenPod

_WRITTEN: dict[Kind, str] = {"cpu": "{}m", "memory": "{}Mi", "seconds": "{:.12g}s"}


class Ask:
    """Builds questions and passes them to `pose`, with one method for each kind of answer.

    `topic` is the question's stable name in a class's marks, even if its numbers differ between learners. `why` is the
    explanation that is shown after the learner answers. `wrong` maps likely wrong answers to why each one is wrong.
    """

    def __init__(self, pose: Callable[[Question], None]) -> None:
        self._pose = pose
        self._topics: set[str] = set()

    def count(
        self,
        topic: str,
        text: str,
        answer: int,
        *,
        of: int | None = None,
        why: str = "",
        wrong: Mapping[int, str] | None = None,
    ) -> None:
        """Ask for a number. `of` is the number that the answer `all` stands for."""
        self._ask(topic, text, "count", [answer], why, wrong, aliases=None if of is None else {ALL: str(of)})

    def cpu(
        self, topic: str, text: str, millicores: int, *, why: str = "", wrong: Mapping[int, str] | None = None
    ) -> None:
        self._ask(topic, text, "cpu", [millicores], why, wrong)

    def memory(
        self, topic: str, text: str, mebibytes: int, *, why: str = "", wrong: Mapping[int, str] | None = None
    ) -> None:
        self._ask(topic, text, "memory", [mebibytes], why, wrong)

    def seconds(
        self,
        topic: str,
        text: str,
        answer: float,
        *,
        within: float = 0,
        why: str = "",
        wrong: Mapping[int, str] | None = None,
    ) -> None:
        self._ask(topic, text, "seconds", [round(answer, 3)], why, wrong, within=within)

    def yes_or_no(self, topic: str, text: str, answer: bool, *, why: str = "") -> None:
        if isinstance(answer, str):
            raise InputError(f'the question "{topic}" takes True or False for its answer, and not text')
        self._ask(topic, text, "yes or no", ["yes" if answer else "no"], why)

    def name(
        self,
        topic: str,
        text: str,
        *answers: str,
        among: Iterable[str] = (),
        aliases: Mapping[str, str] | None = None,
        why: str = "",
        wrong: Mapping[str, str] | None = None,
    ) -> None:
        """Ask for one name, such as a plugin's. If there are several `answers`, any of them is right."""
        right = list(dict.fromkeys(answers))
        self._ask(topic, text, "name", right, why, wrong, among=_listed(among, right), aliases=aliases)

    def names(
        self,
        topic: str,
        text: str,
        answer: Iterable[str],
        *,
        among: Iterable[str] = (),
        why: str = "",
        wrong: Mapping[str, str] | None = None,
    ) -> None:
        """Ask for a set of names. The learner must give all of them and no others, in any order."""
        right = [answer] if isinstance(answer, str) else sorted(answer)
        self._ask(topic, text, "names", [", ".join(right) or NONE], why, wrong, among=_listed(among, right))

    def node(
        self,
        topic: str,
        text: str,
        pod: SeenPod,
        *,
        among: Iterable[Node | str] = (),
        why: str = "",
        wrong: Mapping[str, str] | None = None,
    ) -> None:
        """Ask which node a pod went to, or `none`. Any node that tied for the best score is also right."""
        tied = pod.best if pod.node in pod.best else [pod.node or NONE]
        names = [node if isinstance(node, str) else node.name for node in among]
        self.name(topic, text, *tied, among=names, why=why, wrong=wrong)

    def choice(
        self,
        topic: str,
        text: str,
        answer: str,
        *,
        among: Sequence[str],
        why: str = "",
        wrong: Mapping[str, str] | None = None,
    ) -> None:
        """Ask a multiple-choice question. The phrases in `among` are shown with letters."""
        self._ask(topic, text, "choice", [answer], why, wrong, among=among)

    def _ask(
        self,
        topic: str,
        text: str,
        kind: Kind,
        answers: Sequence[object],
        why: str,
        wrong: Mapping[Any, str] | None = None,
        *,
        among: Sequence[str] = (),
        within: float = 0,
        aliases: Mapping[str, str] | None = None,
    ) -> None:
        written = _WRITTEN.get(kind, "{}").format
        right = list(map(written, answers))
        mistakes = {written(each): str(reason) for each, reason in (wrong or {}).items() if each not in answers}
        offered = list(map(str, among))
        question = Question(
            str(topic), str(text), kind, right, offered, str(why), within, mistakes, {**(aliases or {})}
        )
        if topic in self._topics:
            raise InputError(f'two questions have the topic "{topic}", but each needs its own so that it can be marked')
        self._topics.add(topic)
        self._pose(question)


def answerable(question: Question) -> Question:
    """Return the question, or raise an error if nothing that a learner could type would be right."""
    if not (question.accepted and all(map(question.accepts, question.accepted))):
        raise InputError(
            f'the question "{question.topic}" could never be answered: {question.accepted} is no valid answer of the '
            f'kind "{question.kind}"'
        )
    return question


def _listed(among: Iterable[str], right: Sequence[str]) -> list[str]:
    """Return the names to offer, sorted so that their order does not give away the answer."""
    offered = set(among)
    return sorted(offered.union(right)) if offered else []
