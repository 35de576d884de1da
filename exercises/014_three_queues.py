"""Three queues

A pod that is waiting for the scheduler is in exactly one of three queues:

- **active** holds the pods that are ready to be tried. It is nearly always empty.
- **unschedulable** holds the pods that fitted no node, until a cluster event might help them.
- **backoff** holds the pods that an event woke too soon. After a failed attempt, a pod must wait for a *back-off* time
  before its next one: by default 1 second after the first failure, and longer after later ones. If that time has
  already passed when the event comes, the pod skips this queue.

A pod with a scheduling gate is kept with the unschedulable pods, but is counted separately as **gated**.

The scheduler's `/metrics` endpoint shows all this. `scheduler_pending_pods` is the number of pods in each queue now.
`scheduler_queue_incoming_pods_total` counts every move into a queue, by the event that caused it.

## Steps

1. **Do.** Taint a node, create pods that must run on it, and wait until their back-off has passed. Remove the taint.
   Then add a gated pod.
2. **Observe** the queue lengths at each stage, and the moves that each stage added.
3. **Expect** each pod to move three times: into active when it is created, into unschedulable when it fits no node, and
   into active again when the taint is removed. Its back-off is over by then, so it skips the backoff queue. Kubernetes
   1.32 also counts the update of the pod's status as a move, although the pod stays where it is.
4. **Teardown** deletes the pods, and restores the node.

## Write down

Each move of one pod, with the event that caused it.
"""

from labctl.lab import Ask, Checks, Lab, Record, Vary, pod, pods, questions

CLAIM = "A waiting pod is in exactly one queue, and an event moves it."
PART = "queues and time"
POSITION = 2
TOPOLOGY = "workhorse"
PENDING, INCOMING = "scheduler_pending_pods", "scheduler_queue_incoming_pods_total"
QUEUES = ("active", "backoff", "unschedulable", "gated")
STAGES = ("refused", "taint lifted")


def numbers(vary: Vary) -> int:
    return vary("pods", 3, range(2, 9))


def do(lab: Lab) -> None:
    [node] = lab.pick(1)
    lab.taint(node, "lesson", "014")
    # The metrics count every pod in the cluster, so any other Pending pod would change the numbers.
    lab.need(not any(lab.metric(PENDING, "queue").values()), "a scheduler for which no pod is waiting")
    waiting = pods("waiting", numbers(lab.vary), pin=[node.name])
    before = lab.metric(INCOMING, "queue", "event")
    lab.place("refused", *waiting)
    lab.pause(2.5, "their back-off")
    before = _measure(lab, "refused", before)
    ask_where_they_wait(lab)

    lab.untaint(node, "lesson")
    lab.look_again("taint lifted", *waiting)
    _measure(lab, "taint lifted", before)
    ask_where_they_move(lab)

    if lab.release.scheduling_gates:
        lab.place("gated", pod("gated", schedulingGates=[{"name": "lesson/not-yet"}]))
        lab.pause(0.5, "the scheduler to see the pod")
        lab.note("gated", lab.metric(PENDING, "queue"))


@questions(in_every_version=True)
def ask_where_they_wait(seen: Record, ask: Ask) -> None:
    count, now = seen.facts["pods"], seen.facts["refused"]["pending"]
    text = (
        f"{count} pods were each tried once, over two seconds ago, and fitted no node because of the taint. How many "
        "are in the backoff queue?"
    )
    why = "The backoff queue is only for a pod that an event has woken too soon."
    wrong = {count: "No event has woken them."}
    ask.count("in backoff", text, now["backoff"], of=count, why=why, wrong=wrong)
    text, why = "How many of them are in the unschedulable queue?", "They stay there until an event might help them."
    wrong = {0: "The end of a back-off does not move a pod that no event has woken."}
    ask.count("unschedulable", text, now["unschedulable"], of=count, why=why, wrong=wrong)


@questions(in_every_version=True)
def ask_where_they_move(seen: Record, ask: Ask) -> None:
    queues = sorted({move.partition(" ")[0] for move in seen.facts["taint lifted"]["moves"]})
    text = "The taint is removed, over two seconds after the pods' only attempt. Which queue do they move to?"
    wrong = {
        "backoff": "That is for a pod whose back-off is still running.",
        "unschedulable": "Removing the taint is an event that might help them, so they leave that queue.",
        "gated": "They have no scheduling gate.",
    }
    why = "Their back-off of 1 second ended while they waited."
    aliases = {f"{queue}{ending}": queue for queue in QUEUES for ending in ("Q", " queue", "Pods")}
    ask.name("woken", text, *queues, among=QUEUES, aliases=aliases, why=why, wrong=wrong)


def _measure(lab: Lab, stage: str, before: dict[str, int]) -> dict[str, int]:
    """Note the queue lengths and the moves since `before` under the name `stage`, and return the new move counters."""
    incoming, pending = lab.metric(INCOMING, "queue", "event"), lab.metric(PENDING, "queue")
    moves = {move: count - before.get(move, 0) for move, count in incoming.items() if count != before.get(move, 0)}
    lab.note(stage, {"pending": {queue: pending.get(queue, 0) for queue in QUEUES}, "moves": moves})
    return incoming


def observe(lab: Lab) -> None:
    facts = lab.record.facts
    rows = [(stage, *facts[stage]["pending"].values()) for stage in STAGES]
    rows += [("one gated", *(facts["gated"].get(queue, 0) for queue in QUEUES))] if "gated" in facts else []
    lab.show.table(PENDING, ["", *QUEUES], rows)
    moves = [(stage, *move.split(), count) for stage in STAGES for move, count in facts[stage]["moves"].items()]
    lab.show.table(f"{INCOMING}: what each stage added", ["", "queue", "event", "pods"], moves)


def expect(seen: Record, check: Checks) -> None:
    facts, none = seen.facts, dict.fromkeys(QUEUES, 0)
    check.equal("refused: where the pods are", facts["refused"]["pending"], none | {"unschedulable": facts["pods"]})
    check.equal("taint lifted: every queue is empty", facts["taint lifted"]["pending"], none)
    for stage in STAGES:
        check.real(f"{stage}: the moves", facts[stage]["moves"], wording=True)
    if "gated" in facts:
        check.equal("a gated pod is counted apart", none | facts["gated"], none | {"gated": 1})
