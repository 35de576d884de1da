"""The Lease changes hands

A cluster can run several schedulers, but only the leader schedules pods. The leader is the process that holds a Lease
in `kube-system`, which it renews every `retryPeriod`. A leader that cannot renew it for `renewDeadline` exits. A leader
that shuts down cleanly releases the Lease, but one that is killed cannot.

The other schedulers do not trust the renewal time in the Lease, because clocks differ. A scheduler takes over only
after it has itself seen the Lease stay unchanged for `leaseDuration`. A restarted scheduler has a new identity, so it
too must wait for the old process's Lease to expire. Until then no pod is scheduled, but running pods keep running.
A new leader begins with every pod that has no node.

## Steps

1. **Do.** Shorten the Lease. Kill the leading scheduler, which its kubelet starts again, and create a pod at once.
2. **Observe** the last renewal, the new leader's takeover and the pod's binding, on a timeline.
3. **Expect** a new holder, no sooner than `leaseDuration` after the last renewal, and the pod to be bound only then.
4. **Teardown** deletes the pod, and puts the Lease's settings back.

## Write down

How the gap between the two leaders compares with `leaseDuration`, and what a shorter Lease would cost.
"""

from labctl.lab import Ask, Checks, Lab, Object, Record, Vary, pod, questions

CLAIM = "Nothing is scheduled between two leaders, and that gap is at least the Lease's duration."
PART = "queues and time"
POSITION = 6
TOPOLOGY = "workhorse"
DISRUPTS = "kills the scheduler, so no pod is scheduled for some seconds"
SLACK = 45  # seconds for the kubelet to start the process again, on a slow machine


def numbers(vary: Vary) -> int:
    return vary("leaseDuration", 8, (6, 7, 9, 10, 11, 12))


def do(lab: Lab) -> None:
    lab.lease()
    duration = numbers(lab.vary)
    election: Object = {"leaseDuration": f"{duration}s", "renewDeadline": f"{duration - 1}s", "retryPeriod": "1s"}
    lab.configure("short Lease", **{f"leaderElection.{name}": value for name, value in election.items()})
    nodes = lab.pick(1)
    old = lab.kill_leader()
    waiting = lab.create(pod("waiting", on=nodes))
    lab.note("bound", bool(lab.wait(waiting, "bound").node))
    new = lab.lease()
    lab.note("new holder", new.holder != old.holder)
    lab.timeline("the gap", waiting, also={"last renewal": old.renewed, "new leader": new.acquired})
    ask_about_the_takeover(lab)
    ask_about_the_pod(lab)


@questions(in_every_version=True)
def ask_about_the_takeover(seen: Record, ask: Ask) -> None:
    duration = seen.facts["leaseDuration"]
    text = "The leader is killed, and its kubelet starts it again. Does the new process carry on as the same holder?"
    why = "A scheduler's identity ends in a UUID that is new at each start."
    ask.yes_or_no("identity", text, not seen.facts["new holder"], why=why)
    text = (
        f"leaseDuration is {duration} s, and renewDeadline {duration - 1} s. At least how long after the killed "
        "leader's last renewal does a new leader take over?"
    )
    wrong = {0: "A killed leader cannot release the Lease.", duration - 1: "renewDeadline applies only to the leader."}
    ask.seconds("gap", text, duration, why="Candidates wait for leaseDuration.", wrong=wrong)


@questions()
def ask_about_the_pod(seen: Record, ask: Ask) -> None:
    text = "Is a pod that was created while there was no leader ever bound?"
    ask.yes_or_no("lost", text, seen.facts["bound"], why="The pod waits in the API, where the new leader finds it.")


def _times(seen: Record) -> dict[str, float]:
    return {moment.what: moment.at for moment in seen.timelines["the gap"]}


def _gap(seen: Record) -> float:
    return round(_times(seen).get("new leader", 0) - _times(seen).get("last renewal", 0), 1)


def observe(lab: Lab) -> None:
    lab.show.timeline("Between two leaders", "the gap")
    duration = lab.record.facts["leaseDuration"]
    lab.show.finding(f"With a leaseDuration of {duration} s, nothing was scheduled for {_gap(lab.record)} s.")


def expect(seen: Record, check: Checks) -> None:
    duration, gap = seen.facts["leaseDuration"], _gap(seen)
    check.real("the Lease has a new holder", seen.facts["new holder"])
    check.that(
        "the gap is the Lease's duration", 0 <= gap - duration <= SLACK, expected=f"{duration} s, or more", actual=gap
    )
    order = [moment.what for moment in seen.timelines["the gap"]]
    check.equal("the pod waits for the new leader", order, ["last renewal", "new leader", "Scheduled"])
