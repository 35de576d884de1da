"""Failing late

Filter and Score only look. Once a node is chosen, the scheduler assumes the pod there, and the plugins that come next
may set things aside for it: Reserve, then Permit, then PreBind, and at last the Binding. Any of them can still fail.

The stock plugins hardly ever do, so this exercise brings its own. In `plugins/failing.py`, Saboteur fails each pod at
the point that its label names, and Ledger writes down each call to Reserve and Unreserve. They run in a second
scheduler, the one that `labctl scheduler serve` starts, which words its failures as kube-scheduler does.

## Steps

1. **Do.** Create a pod to fail once at each of Filter, Reserve and PreBind. Create two more that each need most of one
   node's free CPU, of which the first will wait at Permit until its time is up. Then start the second scheduler.
2. **Observe** each pod's attempts, and its lines in the ledger.
3. **Expect** an error at Filter to leave nothing to undo. After an error at Reserve or PreBind, Unreserve runs in
   every Reserve plugin, and the pod starts again from the queue, after its back-off. The pod at Permit costs the most:
   while it waits it holds the room, and the next pod is refused room that no pod ever used.
4. **Teardown** deletes the pods. The second scheduler ends with the run.

## Write down

The ledger's lines for each pod. Why must Unreserve be safe to call when Reserve never ran? A plugin could check the
same thing at Filter or at PreBind: what does each choice risk?
"""

from labctl.lab import Checks, Lab, Object, Record, pod, profile

CLAIM = "An error before a node is chosen costs one attempt. After it, room was held and Unreserve has to give it back."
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
        "unreserve", "Three pods fail, one at each point. For which does Unreserve run?", undone, among=POINTS, why=why
    )
    why = "The second attempt starts from the queue, so every point runs again."
    lab.ask.count(
        "again",
        "One fails once at PreBind, and is then bound. How often does Reserve run for it?",
        calls["PreBind"].count("Reserve"),
        why=why,
    )
    scene = (
        f"{node.name} has {node.free_cpu}m free. One pod asks for {cpu}m, and waits at Permit, with no node in the API."
    )
    why = f"The waiting pod is assumed: {node.free_cpu}m - {cpu}m leaves {node.free_cpu - cpu}m."
    left = node.free_cpu - cpu * (stories["nowhere"][0].outcome != "bound")
    lab.ask.cpu("held", f"{scene} How much is free there for the scheduler's next pod?", left, why=why)
    why = "Its room was given back, which woke the other pod."
    ends = ["the pod that waited", "the next pod", "neither"]
    winner = ends[0] if last["Permit"].outcome == "bound" else ends[1]
    lab.ask.choice(
        "timeout",
        f"That next pod asks for {cpu}m too. The wait runs out. Which gets the node?",
        winner,
        among=ends,
        why=why,
    )


def observe(lab: Lab) -> None:
    stories, ledger = lab.record.facts["stories"], lab.record.facts["ledger"]
    lines = sorted((at, point, outcome, text) for point, story in stories.items() for at, outcome, text in story)
    rows = [(f"{at:.1f} s", point, outcome, text) for at, point, outcome, text in lines]
    lab.show.table("The attempts", ["time", "pod that fails at", "outcome", "node or message"], rows)
    lab.show.table("The ledger", ["pod that fails at", "calls"], ledger.items())
    lab.show.finding(
        f"Only the late failures needed Unreserve, and the wait kept another pod off its node for "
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
