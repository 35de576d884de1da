"""`lab.ask`: the questions that `labctl learn` asks. `labctl run` ignores them.

An exercise asks just after a step, and passes what really happened as the answer. labctl has not yet shown the learner
the step's outcome at that point.
"""

from collections.abc import Iterable, Sequence

from labctl.common.errors import InputError
from labctl.course.api.nodes import Node
from labctl.course.learning.questions import Kind, Question
from labctl.course.narrator import Narrator
from labctl.course.records.record import SeenPod

NONE = "none"


class Ask:
    """Asks the learner questions, with one method for each kind of answer.

    `topic` is the question's stable name in a class's marks, even if its numbers differ between learners. `why` is the
    explanation that is shown after the learner answers.
    """

    def __init__(self, narrator: Narrator) -> None:
        self._narrator = narrator
        self._topics: set[str] = set()

    def count(self, topic: str, text: str, answer: int, *, why: str = "") -> None:
        self._ask(topic, text, "count", [str(answer)], why)

    def cpu(self, topic: str, text: str, millicores: int, *, why: str = "") -> None:
        self._ask(topic, text, "cpu", [f"{millicores}m"], why)

    def memory(self, topic: str, text: str, mebibytes: int, *, why: str = "") -> None:
        self._ask(topic, text, "memory", [f"{mebibytes}Mi"], why)

    def seconds(self, topic: str, text: str, answer: float, *, within: float = 0, why: str = "") -> None:
        self._ask(topic, text, "seconds", [f"{round(answer, 3):.12g}s"], why, within=within)

    def yes_or_no(self, topic: str, text: str, answer: bool, *, why: str = "") -> None:
        if isinstance(answer, str):
            raise InputError(f'the question "{topic}" takes True or False for its answer, and not text')
        self._ask(topic, text, "yes or no", ["yes" if answer else "no"], why)

    def name(self, topic: str, text: str, *answers: str, among: Iterable[str] = (), why: str = "") -> None:
        """Ask for one name, such as a plugin's. If there are several `answers`, any of them is right."""
        right = list(dict.fromkeys(answers))
        self._ask(topic, text, "name", right, why, _listed(among, right))

    def names(self, topic: str, text: str, answer: Iterable[str], *, among: Iterable[str] = (), why: str = "") -> None:
        """Ask for a set of names. The learner must give all of them and no others, in any order."""
        right = [answer] if isinstance(answer, str) else sorted(answer)
        self._ask(topic, text, "names", [", ".join(right) or NONE], why, _listed(among, right))

    def node(self, topic: str, text: str, pod: SeenPod, *, among: Iterable[Node] = (), why: str = "") -> None:
        """Ask which node a pod went to, or `none`. Any node that tied for the best score is also right."""
        tied = pod.best if pod.node in pod.best else [pod.node or NONE]
        self.name(topic, text, *tied, among=[node.name for node in among], why=why)

    def choice(self, topic: str, text: str, answer: str, *, among: Sequence[str], why: str = "") -> None:
        """Ask a multiple-choice question. The phrases in `among` are shown with letters."""
        self._ask(topic, text, "choice", [answer], why, among)

    def _ask(
        self,
        topic: str,
        text: str,
        kind: Kind,
        right: list[str],
        why: str,
        among: Sequence[str] = (),
        within: float = 0,
    ) -> None:
        question = Question(str(topic), str(text), kind, list(map(str, right)), list(map(str, among)), str(why), within)
        if topic in self._topics:
            raise InputError(f'two questions have the topic "{topic}", but each needs its own so that it can be marked')
        self._topics.add(topic)
        if not (right and all(map(question.accepts, question.accepted))):
            raise InputError(
                f'the question "{topic}" could never be answered: {right} is no valid answer of the kind "{kind}"'
            )
        self._narrator.ask(question)


def _listed(among: Iterable[str], right: Sequence[str]) -> list[str]:
    """Return the names to offer, sorted so that their order does not give away the answer."""
    offered = set(among)
    return sorted(offered.union(right)) if offered else []
