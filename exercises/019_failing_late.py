"""Failing late

Filter and Score plugins change nothing. Once a node is chosen, the scheduler *assumes* the pod: its cache counts the
pod's requests on that node. Then come three more extension points, and finally the Binding. At **Reserve**, plugins set
things aside for the pod, such as a volume. At **Permit**, a plugin can make the pod wait. At **PreBind**, plugins do
the work that must be finished before the Binding.

Any of these can fail, and a wait can time out. The scheduler then calls **Unreserve** in every Reserve plugin to
release what was set aside, and removes the pod from the node in its cache. The pod goes back to the queue, and its next
attempt starts from the beginning.

The standard plugins rarely fail, so this exercise has two of its own, in `plugins/failing.py`. Saboteur fails a pod at
the extension point that the pod's label names. Ledger records each call to Reserve and Unreserve. They run in a second
scheduler, the one that `labctl scheduler serve` starts, which words its failures as kube-scheduler does.

## Steps

1. **Do.** Create three pods that each fail once: at Filter, at Reserve and at PreBind. Create two more that each need
   most of one node's free CPU. The first of those waits at Permit until it times out. Then start the second scheduler.
2. **Observe** each pod's attempts, and the calls that Ledger recorded for it.
3. **Expect** an error at Filter to leave nothing to undo. After an error at Reserve or PreBind, expect Unreserve to
   run, and the pod to be tried again after its back-off. The pod at Permit costs the most: while it waits, its CPU is
   counted as taken, so the next pod is rejected for CPU that no pod ever uses.
4. **Teardown** deletes the pods. The second scheduler stops when the run ends.

## Write down

The calls that Ledger recorded for each pod. Why must Unreserve be safe to call when Reserve never ran? A plugin could
check the same condition at Filter or at PreBind: what does each choice risk?
"""

from labctl.lab import Checks, Lab, Object, Record, pod, profile

CLAIM = (
    "An error before a node is chosen costs one attempt. After a later error, Unreserve must also release what "
    "was held."
)
PART = "extending the scheduler"
POSITION = 4
POINTS = ("Filter", "Reserve", "PreBind")
FAIL_AT = "lesson/fail-at"
SCHEDULERS_EVENTS = ("FailedScheduling", "Scheduled")  # a kubelet adds its own


def do(lab: Lab) -> None:
    (node,) = lab.pick(1, cpu=100)
    cpu = node.free_cpu * lab.vary("percent", 60, range(55, 95, 5)) // 100
    name = lab.free_name("failing")
    common: Object = {"on": [node], "schedulerName": name}
    pods = {at: lab.create(pod(f"at-{at.lower()}", labels={FAIL_AT: at}, **common)) for at in POINTS}
    pods["Permit"] = lab.create(pod("at-permit", cpu=cpu, labels={FAIL_AT: "Permit"}, **common))
    pods["nowhere"] = lab.create(pod("bystander", cpu=cpu, **common))

    second = lab.serve("failing", profile(name, weights={"Ledger": 1, "Saboteur": 1}))
    last = {at: second.until(each, "bound", *["unschedulable"] * (at == "Permit")) for at, each in pods.items()}
    calls = {at: list(second.plugin("Ledger").calls.get(each["metadata"]["name"], [])) for at, each in pods.items()}
    stories = {at: [r for r in second.story(each) if r.at <= last[at].at] for at, each in pods.items()}
    began = min(story[0].at for story in stories.values())
    lab.note("ledger", calls)
    lab.note(
        "stories", {at: [(round(r.at - began, 2), r.outcome, r.text) for r in each] for at, each in stories.items()}
    )
    lab.note("events", {at: [each for each in lab.events(pods[at]) if each in SCHEDULERS_EVENTS] for at in POINTS})

    undone = [at for at in POINTS if "Unreserve" in calls[at]]
    why = "Unreserve follows any failure once a node has been chosen. Filter comes before that."
    lab.ask.names(
        "unreserve",
        "Three pods each fail once: one at Filter, one at Reserve and one at PreBind. After which of these "
        "failures does Unreserve run?",
        undone,
        among=POINTS,
        why=why,
    )
    why = "The second attempt starts from the queue, so every extension point runs again."
    lab.ask.count(
        "again",
        "The pod that fails once at PreBind is bound on its next attempt. How many times does Reserve run "
        "for it in total?",
        calls["PreBind"].count("Reserve"),
        why=why,
    )
    scene = (
        f"Node {node.name} has {node.free_cpu}m of CPU free. A pod that requests {cpu}m is given that node, and "
        "waits at Permit, not yet bound."
    )
    why = f"The cache already counts the waiting pod: {node.free_cpu}m - {cpu}m leaves {node.free_cpu - cpu}m."
    left = node.free_cpu - cpu * (stories["nowhere"][0].outcome != "bound")
    lab.ask.cpu(
        "held", f"{scene} How much CPU does the scheduler consider free there? Include the unit, m.", left, why=why
    )
    why = "The timeout released the waiting pod's CPU, which woke the next pod."
    ends = ["the pod that waited", "the next pod", "neither"]
    winner = ends[0] if last["Permit"].outcome == "bound" else ends[1]
    lab.ask.choice(
        "timeout",
        f"The next pod also requests {cpu}m on that node. Then the first pod's wait at Permit times out. "
        "Which pod gets the node?",
        winner,
        among=ends,
        why=why,
    )


def observe(lab: Lab) -> None:
    stories, ledger = lab.record.facts["stories"], lab.record.facts["ledger"]
    lines = sorted((at, point, outcome, text) for point, story in stories.items() for at, outcome, text in story)
    rows = [(f"{at:.1f} s", point, outcome, text) for at, point, outcome, text in lines]
    lab.show.table("The attempts", ["time", "pod that fails at", "outcome", "node or message"], rows)
    lab.show.table("The calls that the Ledger plugin recorded", ["pod that fails at", "calls"], ledger.items())
    lab.show.finding(
        f"Only failures after Filter needed Unreserve. The wait at Permit kept another pod off the node for "
        f"{stories['nowhere'][-1][0] - stories['nowhere'][0][0]:.0f} s."
    )


def expect(seen: Record, check: Checks) -> None:
    stories, ledger = seen.facts["stories"], seen.facts["ledger"]
    outcomes = {point: [outcome for _, outcome, _ in story] for point, story in stories.items()}
    check.equal("each error costs one attempt", [outcomes[at] for at in POINTS], [["error", "bound"]] * 3)
    gaps = [round(stories[at][-1][0] - stories[at][0][0], 1) for at in POINTS]
    check.that("and a back-off", min(gaps) >= 0.9, expected="at least 1 s each", actual=gaps)
    check.real("the API has an Event for each attempt", seen.facts["events"])
    check.equal("an error at Filter leaves nothing to undo", ledger["Filter"], ["Reserve"])
    for at in POINTS[1:]:
        check.equal(f"Unreserve follows an error at {at}", ledger[at], ["Reserve", "Unreserve", "Reserve"])
    last = stories["Permit"][-1][2]
    check.that("the wait runs out", "rejected due to timeout" in last, expected="a timeout", actual=last)
    check.equal("Unreserve follows that too", ledger["Permit"], ["Reserve", "Unreserve"])
    first = stories["nowhere"][0][2]
    check.that(
        "meanwhile another pod is refused", "Insufficient cpu" in first, expected="Insufficient cpu", actual=first
    )
