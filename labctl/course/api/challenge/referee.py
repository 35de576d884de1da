"""Decides whether a challenge is solved, and says what is still wrong."""

from collections.abc import Callable, Mapping, Sequence

from labctl.course.api import workloads
from labctl.course.api.calls.evictions import rollout_state
from labctl.course.api.challenge.situation import Situation, WaitFor, content, node_settings
from labctl.course.api.challenge.state import ClusterState
from labctl.kube.component.descriptor import SCHEDULER
from labctl.kube.objects.kinds import Object
from labctl.surgery.managed_labels import identity
from labctl.targets.base import Target

Rule = Callable[[ClusterState], object]  # returns a true value while the rule is kept
GoalCheck = Callable[[ClusterState], str | None]  # returns what is still wrong

KEEP_NODES = "Leave the nodes as they are."
NO_NODE_NAME = "Let the scheduler choose the nodes: do not set nodeName."


class Referee:
    """Checks the rules, and then the goal: every replica of every Deployment runs, and `check` finds nothing."""

    def __init__(
        self,
        target: Target,
        situation: Situation,
        wait_for: WaitFor,
        rules: Mapping[str, Rule],
        fixed: Sequence[Object],
        check: GoalCheck | None,
    ) -> None:
        self._target, self._situation, self._wait_for, self._check = target, situation, wait_for, check
        self._now = situation.now
        self.rules, self.fixed = dict(rules), fixed
        if fixed:
            self.rules[f"Do not change or delete: {workloads.kinds_and_names(fixed)}."] = lambda now: all(
                content(now.get(obj)) == situation.contents[identity(obj)] for obj in fixed
            )
        self.rules[KEEP_NODES] = lambda now: node_settings(target) == situation.nodes
        self.rules[NO_NODE_NAME] = lambda now: not any(now.spec(each).get("nodeName") for each in situation.deployments)

    def verdict(self, settling: float, retrying: float) -> str | None:
        """Return what is still wrong, or None.

        The cluster gets `settling` seconds to settle, and then `retrying` more for Pending pods to be retried.
        """
        self._wait_for("the cluster to settle", lambda: self._situation.is_settled() or self._fault(), settling)
        self._wait_for("the scheduler to try again", lambda: not (self._fault() or self._shortfall()), retrying)
        return (
            self._fault()
            or self._shortfall()
            or self._situation.evict_all(settling)
            or self._shortfall()
            or (self._check(self._now) if self._check else None)
        )

    def _fault(self) -> str | None:
        """Return a problem that no amount of scheduling could solve."""
        for wanted in self._situation.deployments:
            name, replicas = wanted["metadata"]["name"], _replicas(wanted)
            if not (stored := self._now.get(wanted)):
                return f"There is no Deployment {name} in the namespace {workloads.NAMESPACE}."
            if _replicas(stored) < replicas:
                return f"{name} has replicas: {_replicas(stored)}, and the goal needs {replicas}."
        schedulers = [host.component(SCHEDULER) for host in self._target.hosts]
        if all(each.state != "running" for each in schedulers):
            first = schedulers[0]
            return f"{SCHEDULER} is not running." + f" Its log says: {first.cause}" * bool(first.cause)
        broken = [text for text, is_kept in self.rules.items() if not is_kept(self._now)]
        return " ".join(f'That breaks the rule "{text}"' for text in broken) or None

    def _shortfall(self) -> str | None:
        for wanted in self._situation.deployments:
            name, stored = wanted["metadata"]["name"], self._now.get(wanted)
            state = rollout_state(self._target.api, stored) if stored else None
            if state is None:
                return f"Some pods of {name} are starting or terminating, or no scheduler has tried them yet."
            replicas = _replicas(stored)
            if state == (replicas, replicas, 0):
                continue
            text = f"{name} has {state.updated} of {replicas} replicas running"
            if old := state.running - state.updated:
                text += f" with its current template, and {old} with an older one"
            for message in sorted({pod.message for pod in self._now.pods(wanted) if pod.message}):
                text += f". For a Pending pod, the scheduler says: {message.split('. ')[0].removesuffix('.')}"
            return f"{text}."
        return None


def _replicas(deployment: Object) -> int:
    return int(deployment["spec"].get("replicas", 1))
