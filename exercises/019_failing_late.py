"""Failing late

Filter and Score plugins change nothing. Once a node is chosen, the scheduler *assumes* the pod: its cache counts the
pod's requests on that node. Then come three more extension points, and finally the Binding. At **Reserve**, plugins set
things aside for the pod, such as a volume. At **Permit**, a plugin can make the pod wait. At **PreBind**, plugins do
the work that must be finished before the Binding.

Any of these can fail, and a wait can time out. The scheduler then calls **Unreserve** in every Reserve plugin to
release what was set aside, and removes the pod from the node in its cache. The pod goes back to the queue, and its next
attempt starts from the beginning. After an error, the pod waits only for its back-off. After a timeout, it counts as
unschedulable, and waits for an event. The capacity that it released wakes the other pods that lacked it.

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

from labctl.lab import Ask, Checks, Lab, Object, Record, Vary, pod, profile, questions

CLAIM = (
    "An error before a node is chosen costs one attempt. After a later error, Unreserve must also release what "
    "was held."
)
PART = "extending the scheduler"
POSITION = 4
POINTS = ("Filter", "Reserve", "PreBind")
FAIL_AT = "lesson/fail-at"
SCHEDULERS_EVENTS = ("FailedScheduling", "Scheduled")  # a kubelet adds its own


def numbers(vary: Vary) -> int:
    vary("asked about", "PreBind", ("Filter", "PreBind"))
    vary("points asked about", POINTS, (POINTS, POINTS[:2], POINTS[::2]))
    return vary("percent", 60, range(55, 95, 5))


def do(lab: Lab) -> None:
    (node,) = lab.pick(1, cpu=100)
    cpu = lab.note("free", node.free_cpu) * numbers(lab.vary) // 100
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
    ask_about_the_calls(lab)
    ask_about_the_wait(lab)


@questions(in_every_version=True)
def ask_about_the_calls(seen: Record, ask: Ask) -> None:
    calls, point = seen.facts["ledger"], seen.facts.get("asked about", "PreBind")
    points = seen.facts.get("points asked about", POINTS)
    failures = ", ".join(f"one at {at}" for at in points)
    text = f"Some pods each fail once: {failures}. After which of these failures does Unreserve run?"
    wrong = {
        "Filter": "At Filter no node has been chosen, so there is nothing to release.",
        "Reserve": "A failure at PreBind also leaves things set aside.",
        "PreBind": "When one plugin fails at Reserve, others may have set things aside already.",
    }
    undone = [at for at in points if "Unreserve" in calls[at]]
    why = "Unreserve follows any failure once a node has been chosen."
    wrong = {at: wrong[at] for at in points}
    ask.names("unreserve", text, undone, among=points, why=why, wrong=wrong)
    text = f"The pod that fails once at {point} is bound on its next attempt. How often does Reserve run for it in all?"
    counts = {1: "The first attempt ran Reserve too, before it failed.", 2: "The first attempt failed before Reserve."}
    reserved = calls[point].count("Reserve")
    why = "Each attempt starts from the beginning: Filter, then Reserve, then PreBind. " + (
        "Only the second got as far as Reserve." if reserved == 1 else "Both got as far as Reserve."
    )
    ask.count("again", text, reserved, why=why, wrong=counts)


@questions()
def ask_about_the_wait(seen: Record, ask: Ask) -> None:
    free, stories = seen.facts["free"], seen.facts["stories"]
    cpu = free * seen.facts["percent"] // 100
    text = (
        f"The node has {free}m of CPU free. A pod that requests {cpu}m is given that node, and waits at Permit, not "
        "yet bound. How much CPU does the scheduler consider free there?"
    )
    left = free - cpu * (stories["nowhere"][0][1] != "bound")
    all_free = {free: "The cache counts the pod from the moment that its node is chosen."}
    ask.cpu("held", text, left, why=f"{free}m - {cpu}m.", wrong=all_free)
    text = (
        f"The next pod also requests {cpu}m on that node. Then the first pod's wait at Permit times out. Which pod "
        "gets the node?"
    )
    first, second, neither = ends = ["the pod that waited", "the next pod", "neither"]
    wrong = {first: "A timeout rejects the waiting pod.", neither: "The waiting pod's CPU does not stay taken."}
    why = "The timeout released the waiting pod's CPU, which woke the next pod."
    ask.choice(
        "timeout", text, first if stories["Permit"][-1][1] == "bound" else second, among=ends, why=why, wrong=wrong
    )


def observe(lab: Lab) -> None:
    stories, ledger = lab.record.facts["stories"], lab.record.facts["ledger"]
    names = {point: "bystander" if point == "nowhere" else f"at-{point.lower()}" for point in stories}
    lines = sorted((at, point, outcome, text) for point, story in stories.items() for at, outcome, text in story)
    rows = [(f"{at:.1f} s", names[point], outcome, text) for at, point, outcome, text in lines]
    lab.show.table("The attempts", ["time", "pod", "outcome", "node or message"], rows)
    calls = [(names[point], each) for point, each in ledger.items()]
    lab.show.table("The calls that the Ledger plugin recorded", ["pod", "calls"], calls)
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
