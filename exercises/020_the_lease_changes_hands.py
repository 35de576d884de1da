"""The Lease changes hands

A cluster can run several schedulers, but only the leader schedules pods. The leader is the process that holds a Lease
in `kube-system`, which it renews every `retryPeriod`. A leader that shuts down cleanly releases the Lease. A leader
that is killed cannot.

The other schedulers do not trust the renewal time in the Lease, because clocks differ. A scheduler takes over only
after it has itself seen the Lease stay unchanged for `leaseDuration`. A restarted scheduler has a new identity, so it
too must wait for the old process's Lease to expire. Until then no pod is scheduled, but running pods keep running.

## Steps

1. **Do.** Shorten the Lease. Kill the leading scheduler, which its kubelet starts again, and create a pod at once.
2. **Observe** the last renewal, the new leader's takeover and the pod's binding, on a timeline.
3. **Expect** a new holder, no sooner than `leaseDuration` after the last renewal, and the pod to be bound only then.
4. **Teardown** deletes the pod, and puts the Lease's settings back.

## Write down

How the gap between the two leaders compares with `leaseDuration`, and what a shorter Lease would cost.
"""

from labctl.lab import Checks, Lab, Object, Record, pod

CLAIM = "Nothing is scheduled between two leaders, and that gap is at least the Lease's duration."
PART = "queues and time"
POSITION = 6
TOPOLOGY = "workhorse"
DISRUPTS = "kills the scheduler, so no pod is scheduled for some seconds"
SLACK = 45  # seconds for the kubelet to start the process again, on a slow machine


def do(lab: Lab) -> None:
    lab.lease()
    duration = lab.vary("leaseDuration", 8, (6, 7, 9, 10, 11, 12))
    election: Object = {"leaseDuration": f"{duration}s", "renewDeadline": f"{duration - 1}s", "retryPeriod": "1s"}
    lab.configure("short Lease", **{f"leaderElection.{name}": value for name, value in election.items()})
    nodes = lab.pick(1)
    old = lab.kill_leader()
    waiting = lab.create(pod("waiting", on=nodes))
    bound = bool(lab.wait(waiting, "bound").node)
    new = lab.lease()
    lab.note("new holder", new.holder != old.holder)
    lab.timeline("the gap", waiting, also={"last renewal": old.renewed, "new leader": new.acquired})

    asked = "The leader is killed, and its kubelet starts it again. Does the new process carry on as the same holder?"
    lab.ask.yes_or_no(
        "identity",
        asked,
        new.holder == old.holder,
        why="A scheduler's identity ends in a UUID that is new at each start.",
    )
    asked = f"leaseDuration is {duration} s, and renewDeadline {duration - 1} s. "
    asked += "How long is the shortest gap between leaders?"
    lab.ask.seconds(
        "gap", asked, new.duration, why="Candidates wait for leaseDuration. renewDeadline applies only to the leader."
    )
    lab.ask.yes_or_no(
        "lost",
        "Is a pod that was created while there was no leader ever bound?",
        bound,
        why="A new leader lists all pods.",
    )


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
