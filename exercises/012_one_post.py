"""One POST

A pod runs on the node that its `spec.nodeName` names, and one API request sets that field: a POST of a Binding object.
Everything else that a scheduler does is only about choosing a good node. The API server accepts a Binding from any
client that is authorized to create one. It does not check taints, affinity or free capacity, which are the scheduler's
job.

A scheduler handles only the pods whose `schedulerName` is its own, and says nothing about any other pod.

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

from labctl.lab import Ask, Checks, Lab, Record, Vary, pod, questions

CLAIM = "A scheduler is any client that posts a Binding."
PART = "extending the scheduler"
POSITION = 1
TOPOLOGY = "workhorse"
SCHEDULERS_EVENTS = {"Scheduled", "FailedScheduling"}


def numbers(vary: Vary) -> int:
    return vary("order", 1, (1, -1))


def do(lab: Lab) -> None:
    tainted, other = lab.pick(2)[:: numbers(lab.vary)]
    lab.taint(tainted, "lesson", "012")
    orphan = lab.create(pod("orphan", schedulerName=lab.free_name("nobody")))
    lab.pause(2, "any scheduler to pick up the pod")
    lab.note("untouched", not lab.wait(orphan, "now").node and not lab.events(orphan))
    ask_about_the_event(lab)

    lab.note("tainted", tainted.name)
    lab.note("first", lab.bind(orphan, tainted))
    ask_about_the_first_binding(lab)

    lab.note("other", other.name)
    lab.note("second", lab.bind(orphan, other))
    lab.note("node", lab.wait(orphan, "now").node)
    lab.note("announced", bool(SCHEDULERS_EVENTS & set(lab.events(orphan))))
    ask_about_the_second_binding(lab)


@questions(in_every_version=True)
def ask_about_the_event(seen: Record, ask: Ask) -> None:
    text = "Pod orphan's schedulerName belongs to no running scheduler. Does it get a FailedScheduling event?"
    why = "Only a scheduler writes that event, and the default scheduler ignores a pod with another schedulerName."
    ask.yes_or_no("no scheduler", text, not seen.facts["untouched"], why=why)


@questions(in_every_version=True)
def ask_about_the_first_binding(seen: Record, ask: Ask) -> None:
    text = f"The pod does not tolerate the taint on {seen.facts['tainted']}. Is a Binding to that node accepted?"
    why = "The scheduler's TaintToleration plugin enforces a NoSchedule taint. The API server does not."
    ask.yes_or_no("past a taint", text, seen.facts["first"] is None, why=why)


@questions()
def ask_about_the_second_binding(seen: Record, ask: Ask) -> None:
    tainted, other = seen.facts["tainted"], seen.facts["other"]
    text = f"A second Binding names {other}. Which node is the pod on now?"
    why = "nodeName can be set only once. To move a pod, delete it and create another."
    wrong = {other: "The API server rejects a Binding for a pod that has a node."}
    ask.name("second binding", text, seen.facts["node"] or "none", among=[tainted, other], why=why, wrong=wrong)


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
