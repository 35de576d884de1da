"""One POST

A pod runs on the node that its `spec.nodeName` names, and one API request sets that field: a POST of a Binding object.
Everything else that a scheduler does is only about choosing a good node. The API server accepts a Binding from any
client that is authorized to create one. It does not check taints, affinity or free capacity, which are the scheduler's
job.

The API server does ensure that a pod is bound only once. That check is all that keeps two schedulers from placing the
same pod twice.

## Steps

1. **Do.** Taint a node. Create a pod whose `schedulerName` belongs to no scheduler, and wait. Bind the pod yourself to
   the tainted node. Then try to bind it to another node.
2. **Observe** the pod's events, and the API server's answer to each Binding.
3. **Expect** no event from any scheduler. Expect the first Binding to succeed in spite of the taint, and the second to
   get 409 Conflict.
4. **Teardown** deletes the pod, and removes the taint.

## Write down

What the API server checked before it accepted your Binding, and what it did not check.
"""

from labctl.lab import Checks, Lab, Record, pod

CLAIM = "A scheduler is any client that posts a Binding."
PART = "extending the scheduler"
POSITION = 1
TOPOLOGY = "workhorse"
SCHEDULERS_EVENTS = {"Scheduled", "FailedScheduling"}


def do(lab: Lab) -> None:
    nodes = lab.pick(2)
    tainted, other = nodes[:: lab.vary("order", 1, (1, -1))]
    lab.taint(tainted, "lesson", "012")
    orphan = lab.create(pod("orphan", schedulerName=lab.free_name("nobody")))
    lab.pause(2, "any scheduler to pick up the pod")
    lab.note("untouched", not lab.wait(orphan, "now").node and not lab.events(orphan))
    asked = "The pod's schedulerName belongs to no running scheduler. Does the pod get a FailedScheduling event?"
    why = "Only a scheduler writes that event, and the default scheduler ignores a pod with another schedulerName."
    lab.ask.yes_or_no("no scheduler", asked, "FailedScheduling" in lab.events(orphan), why=why)

    lab.note("tainted", tainted.name)
    lab.note("first", lab.bind(orphan, tainted))
    asked = f"The pod does not tolerate the taint on {tainted.name}. Does the API server accept a Binding to that node?"
    why = "The scheduler's TaintToleration plugin enforces a NoSchedule taint. The API server does not."
    lab.ask.yes_or_no("past a taint", asked, lab.record.facts["first"] is None, why=why)

    lab.note("second", lab.bind(orphan, other))
    seen = lab.wait(orphan, "now")
    lab.note("node", seen.node)
    lab.note("announced", bool(SCHEDULERS_EVENTS & set(lab.events(orphan))))
    why = "nodeName can be set only once. To move a pod, delete it and create another."
    lab.ask.node(
        "second binding",
        f"A second Binding names {other.name}. Which node is the pod on now?",
        seen,
        among=nodes,
        why=why,
    )


def observe(lab: Lab) -> None:
    facts = lab.record.facts
    rows = [(f"the {which}", facts[which] or "201 Created") for which in ("first", "second")]
    lab.show.table("The API's answers", ["Binding", "answer"], rows)
    lab.show.finding(
        f"One POST put the pod on {facts['node']}, in spite of the taint. The API server rejected the second Binding."
    )


def expect(seen: Record, check: Checks) -> None:
    facts = seen.facts
    check.equal("with no scheduler, nothing happens", facts["untouched"], True)
    check.equal("the pod is on the tainted node", facts["node"], facts["tainted"])
    check.real("the answer to a second Binding", str(facts["second"]).replace(str(facts["node"]), "NODE"), wording=True)
    check.equal("no scheduler announced it", facts["announced"], False)
