"""Three queues

A pod that waits for the scheduler is in exactly one of three places. **active** has the pods that are ready for a
cycle, and is nearly always empty. **unschedulable** has those that were refused, until an event may help them.
**backoff** has those that were woken too soon after their last attempt. A gated pod is kept with the unschedulable
ones, but counted apart.

The scheduler's `/metrics` show this. `scheduler_pending_pods` says how many are in each place now, and
`scheduler_queue_incoming_pods_total` counts every move by its queue and by the event that caused it.

## Steps

1. **Do.** Taint a node, and create pods that must run on it, and let their back-off pass. Lift the taint. Then
   add a gated pod.
2. **Observe** both metrics at each stage, less what they showed at the start.
3. **Expect** each refused pod to move three times: into active as it is made, to unschedulable as it is refused, and
   into active again as the taint goes. Its back-off is over by then, so it skips that queue. Kubernetes 1.32 also
   counts the write of the refusal to the pod, which moves nothing.
4. **Teardown** deletes the pods, and puts the node back.

## Write down

Each move of one pod, with the event that caused it.
"""

from labctl.lab import Checks, Lab, Record, pod, pods

CLAIM = "A waiting pod is in exactly one queue, and an event moves it."
TOPOLOGY = "workhorse"
PENDING, INCOMING = "scheduler_pending_pods", "scheduler_queue_incoming_pods_total"
QUEUES = ("active", "backoff", "unschedulable", "gated")
STAGES = ("refused", "taint lifted")


def do(lab: Lab) -> None:
    [node] = lab.pick(1)
    lab.taint(node, "lesson", "014")
    # The counts are of all pods, so another's that waits would be woken with these, and counted.
    lab.need(not any(lab.metric(PENDING, "queue").values()), "a scheduler for which no pod is waiting")
    waiting = pods("waiting", lab.vary("pods", 3, range(2, 9)), pin=[node.name])
    before = lab.metric(INCOMING, "queue", "event")
    lab.place("refused", *waiting)
    lab.pause(2.5, "their back-off")
    before = _measure(lab, "refused", before)
    now = lab.record.facts["refused"]["pending"]
    scene = f"{len(waiting)} pods were refused for the taint, a few seconds ago."
    why = "A refused pod waits for an event. Backoff is only for one that an event has woken too early."
    lab.ask.count("in backoff", f"{scene} How many are in backoff?", now["backoff"], why=why)
    lab.ask.count("unschedulable", "How many are in unschedulable?", now["unschedulable"], why="All of them.")

    lab.untaint(node, "lesson")
    lab.look_again("taint lifted", *waiting)
    _measure(lab, "taint lifted", before)
    moves = lab.record.facts["taint lifted"]["moves"]
    asked, why = "The taint is gone. Which queue did the pods move to?", "Their back-off ended while they waited."
    lab.ask.name("woken", asked, *{move.partition(" ")[0] for move in moves}, among=QUEUES, why=why)

    if lab.release.scheduling_gates:
        lab.place("gated", pod("gated", schedulingGates=[{"name": "lesson/not-yet"}]))
        lab.pause(0.5, "the scheduler to hear of it")
        lab.note("gated", lab.metric(PENDING, "queue"))


def _measure(lab: Lab, stage: str, before: dict[str, int]) -> dict[str, int]:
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
