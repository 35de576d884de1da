"""The Lease changes hands

However many schedulers run, one schedules: the one that holds a Lease in `kube-system`, and renews it every
`retryPeriod`. A leader that stops in good order gives the Lease up. One that dies cannot.

The others do not trust the time that is written in the Lease, since clocks differ. Each takes over only once it has
itself seen the Lease go unchanged for `leaseDuration`. A restarted process has a new identity, and so must wait for its
own predecessor's Lease too. Until then nothing is scheduled, though every pod that runs goes on running.

## Steps

1. **Do.** Shorten the Lease. Kill the leading scheduler, which its kubelet starts again, and create a pod at once.
2. **Observe** the last renewal, the new leader's first, and the pod's binding, on a time line.
3. **Expect** a new holder, no sooner than `leaseDuration` after the last renewal, and the pod to be bound only then.
4. **Teardown** deletes the pod, and puts the Lease's settings back.

## Write down

The gap beside `leaseDuration`, and what a shorter Lease would cost.
"""

from labctl.lab import Checks, Lab, Object, Record, pod

CLAIM = "Nothing is scheduled between two leaders, and that gap is at least the Lease's duration."
TOPOLOGY = "workhorse"
DISRUPTS = "it kills the scheduler, so no pod is scheduled for some seconds"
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
        "identity", asked, new.holder == old.holder, why="An identity ends in a UUID, made at each start."
    )
    asked = f"leaseDuration is {duration} s, and renewDeadline {duration - 1} s. How long is the gap, at the least?"
    lab.ask.seconds(
        "gap", asked, new.duration, why="The others wait out leaseDuration. renewDeadline binds the leader."
    )
    lab.ask.yes_or_no(
        "lost", "Is the pod that was made meanwhile ever bound?", bound, why="A new leader lists all pods."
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


def teardown(lab: Lab) -> None:
    lab.clear()
    lab.reset()
