"""The knob moves

Exercise 001 showed that `percentageOfNodesToScore` does nothing on up to 100 nodes. This exercise uses larger clusters.
The scheduler needs only Node objects, so 500 fake nodes cost nothing. On a real cluster they would attract DaemonSet
pods and use up address ranges, so this exercise runs only on `sim` and `local`.

The scheduler stops filtering once it has found enough *feasible* nodes, which are nodes that fit the pod. It scores
only those, and starts the next pod's search where this one ended. "Enough" is the percentage of all nodes, but at least
100 nodes. If the setting is 0, the scheduler picks the percentage itself: 50, minus 1 for every 125 nodes, but at least
5. Each division rounds down.

## Steps

1. **Do.** Add a profile for each of 0, 1, 50 and 100 percent, so that one restart covers all four. (On 1.25 a profile
   cannot have its own percentage, so it takes four restarts.) Place a pod with each profile on 99, 100, 101, 250 and
   500 nodes. Last, at 1 and at 100 percent, place ten pods that all prefer the same one of the 500 nodes.
2. **Observe** `feasibleNodes` in the scheduler's log beside the formula, and the formula's curve up to 5,000 nodes.
3. **Expect** the formula to be exact. At 0, the percentage shrinks as the cluster grows. Expect all ten pods on their
   preferred node at 100 percent, and most of them on other nodes at 1 percent.
4. **Teardown** deletes the pods and removes the profiles.

## Write down

The table of `feasibleNodes`, and how many of the ten pods missed their preferred node.
"""

from labctl.lab import Ask, Checks, Lab, Record, Vary, nodes_to_find, pod, pods, profile, questions

CLAIM = "Above 100 nodes, the percentage decides how many nodes are scored, and the best node can be missed."
PART = "scores and configuration"
POSITION = 5
TOPOLOGY = "fleet:99"
SIZE, SHARE = 250, 50  # the cluster size and the percentage that `learn` varies
LOG_COUNTS = {"vmodule": "schedule_one=2"}
HOPEFULS = 10
RESET = {"percentageOfNodesToScore": 0}


def numbers(vary: Vary) -> None:
    vary("size", SIZE, range(260, 491, 10))
    vary("share", SHARE, range(40, 91, 5))
    vary("asked about", 1, (1, 100))


def do(lab: Lab) -> None:
    lab.need_made_up_nodes()
    numbers(lab.vary)
    _, percentages = _grid(lab.record)
    if lab.minor > 25:
        profiles = [profile(f"at-{percent}", percentageOfNodesToScore=percent) for percent in percentages]
        lab.configure("four profiles", profiles=profiles, flags=LOG_COUNTS)
        _sweep(lab, {percent: f"at-{percent}" for percent in percentages})
    else:
        for percent in percentages:
            lab.configure(f"{percent}%", percentageOfNodesToScore=percent, flags=LOG_COUNTS)
            _sweep(lab, {percent: "default-scheduler"})
    ask_about_the_counts(lab)


@questions(in_every_version=True)
def ask_about_the_counts(seen: Record, ask: Ask) -> None:
    size, share = seen.facts["size"], seen.facts["share"]
    found, adaptive = _found(seen)[size], 50 - size // 125
    wrong = {
        0: "A setting of 0 lets the scheduler pick the percentage.",
        size // 100: "The scheduler never stops before it has found 100.",
        100: "100 is only the minimum.",
        size // 2: "That would be 50%.",
        size: "The search stops as soon as it has found enough nodes.",
    }
    for topic, percent, why in (
        ("share", share, f"{size} × {share} ÷ 100, rounded down."),
        ("floor", 1, f"1% would be {size // 100}, so the minimum of 100 applies."),
        ("adaptive", 0, f"The percentage is 50 - {size // 125}, and {adaptive}% of {size} is rounded down."),
    ):
        text = (
            f"A pod fits on all {size} nodes of a cluster. With the setting at {percent}, how many feasible nodes "
            "does the scheduler find before it stops?"
        )
        ask.count(topic, text, found[percent] or 0, of=size, why=why, wrong=wrong)


@questions(in_every_version=True)
def ask_about_the_preferred_node(seen: Record, ask: Ask) -> None:
    percent = seen.facts.get("asked about", 1)
    hits, searched = _hits(seen, percent), nodes_to_find(500, percent)
    text = (
        f"{HOPEFULS} pods prefer the same node out of 500, and it has capacity for them all. With the setting at "
        f"{percent}, do they all go to that node?"
    )
    why = f"{hits} did. Each search covers {searched} of the 500 nodes, and only a node that is found can win."
    ask.yes_or_no("window", text, hits == HOPEFULS, why=why)


def _sweep(lab: Lab, schedulers: dict[int, str]) -> None:
    """Place a pod with each scheduler at each cluster size. `schedulers` maps a percentage to a profile name."""
    for size in _grid(lab.record)[0]:
        lab.set_topology(f"fleet:{size}")
        probes = [pod(f"probe-{size}-{percent}", schedulerName=name) for percent, name in schedulers.items()]
        lab.place(f"{size} nodes at {', '.join(map(str, schedulers))}%", *probes)
    favourite = lab.nodes()[-1]
    lab.note("favourite", favourite.name)
    for percent in sorted(schedulers.keys() & {1, 100}):
        hopefuls = pods(f"hopeful-{percent}", HOPEFULS, prefer=favourite, schedulerName=schedulers[percent])
        lab.place(f"hopefuls at {percent}%", *hopefuls)
        if percent == lab.record.facts["asked about"]:
            ask_about_the_preferred_node(lab)
    lab.clear()


def observe(lab: Lab) -> None:
    found, (_, percentages) = _found(lab.record), _grid(lab.record)
    rows = [[size, *(f"{found[size][p]} ({nodes_to_find(size, p)})" for p in percentages)] for size in found]
    lab.show.table("feasibleNodes in the log (and by the formula)", ["nodes", *(f"at {p}%" for p in percentages)], rows)
    sizes = range(0, 5001, 50)
    curves = {f"at {percent}%": {size: nodes_to_find(size, percent) for size in sizes} for percent in percentages}
    lab.show.curves("How many nodes are scored", "nodes", "nodes scored", curves)
    hits = [(f"{percent}%", f"{_hits(lab.record, percent)} of {HOPEFULS}") for percent in (1, 100)]
    lab.show.table("What sampling costs", ["percentage", "pods on the node that they prefer"], hits)
    lab.show.finding(f"On 500 nodes, {hits[1][1]} pods got the best node at 100%, and {hits[0][1]} at 1%.")


def expect(seen: Record, check: Checks) -> None:
    for size, found in _found(seen).items():
        check.equal(f"{size} nodes: the formula is exact", found, {p: nodes_to_find(size, p) for p in found})
        check.real(f"{size} nodes: feasibleNodes by percentage", found)
    check.real("at 100%, pods on the best node", _hits(seen, 100))
    hits = _hits(seen, 1)
    check.that("at 1%, the window misses it", hits < HOPEFULS, expected=f"fewer than {HOPEFULS}", actual=hits)


def _grid(seen: Record) -> tuple[list[int], list[int]]:
    """Return the cluster sizes and the percentages that the run uses."""
    return [99, 100, 101, seen.facts.get("size", SIZE), 500], [0, 1, seen.facts.get("share", SHARE), 100]


def _found(seen: Record) -> dict[int, dict[int, int | None]]:
    """Return the logged feasibleNodes, by cluster size and then by percentage."""
    feasible = {pod.name: pod.feasible for placement in seen.placements.values() for pod in placement.pods}
    sizes, percentages = _grid(seen)
    return {size: {percent: feasible[f"probe-{size}-{percent}"] for percent in percentages} for size in sizes}


def _hits(seen: Record, percent: int) -> int:
    """Return how many pods reached their preferred node at this percentage."""
    return seen.placements[f"hopefuls at {percent}%"].counts.get(seen.facts["favourite"], 0)
