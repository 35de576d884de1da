"""The knob moves

Exercise 001 showed that `percentageOfNodesToScore` does nothing below a floor of 100 nodes. Now grow the cluster past
it. The scheduler needs only Node objects, so 500 made-up nodes cost nothing. They would do harm on a real cluster,
where they would draw DaemonSet pods and use up address ranges, so this exercise runs on `sim` and `local` only.

The scheduler stops filtering once it has enough nodes that fit, scores only those, and starts its next search where
this one ended. "Enough" is the percentage of all nodes, and at least 100. At 0 it picks the percentage itself: 50, less
one for every 125 nodes, and at least 5. Each division rounds down.

## Steps

1. **Do.** Make a profile for each of 0, 1, 50 and 100 percent, so that one restart serves all four. (On 1.25 a profile
   has no percentage of its own, and it takes four.) Place a pod with each on 99, 100, 101, 250 and 500 nodes. Last,
   place ten pods that all prefer one node of the 500, at 1 and at 100 percent.
2. **Observe** `feasibleNodes` in the log beside the formula, and the formula's curve up to 5,000 nodes.
3. **Expect** the formula to be exact. At 0 the scheduler picks a percentage itself, which shrinks as the cluster grows.
   Expect all ten pods on their preferred node at 100 percent, and most of them elsewhere at 1.
4. **Teardown** deletes the pods and removes the profiles.

## Write down

The table of `feasibleNodes`, and how many of the ten pods missed their node.
"""

from labctl.lab import Checks, Lab, Record, nodes_to_find, pod, pods, profile

CLAIM = "Above 100 nodes the percentage decides how many are looked at, and the best one can be missed."
TOPOLOGY = "fleet:99"
SIZE, SHARE = 250, 50  # a middling cluster and percentage
LOG_COUNTS = {"vmodule": "schedule_one=2"}
HOPEFULS = 10
RESET = {"percentageOfNodesToScore": 0}


def do(lab: Lab) -> None:
    lab.need_made_up_nodes()
    size, share = lab.vary("size", SIZE, range(260, 491, 10)), lab.vary("share", SHARE, range(40, 91, 5))
    _, percentages = _grid(lab.record)
    if lab.minor > 25:
        profiles = [profile(f"at-{percent}", percentageOfNodesToScore=percent) for percent in percentages]
        lab.configure("four profiles", profiles=profiles, flags=LOG_COUNTS)
        _sweep(lab, {percent: f"at-{percent}" for percent in percentages})
    else:
        for percent in percentages:
            lab.configure(f"{percent}%", percentageOfNodesToScore=percent, flags=LOG_COUNTS)
            _sweep(lab, {percent: "default-scheduler"})

    found, adaptive = _found(lab.record), 50 - size // 125
    for percent, why in (
        (share, f"{size} × {share} ÷ 100."),
        (1, f"1% would be {size // 100}, so the floor holds."),
        (0, f"50 - {size} ÷ 125 is {adaptive}%, and {size} × {adaptive} ÷ 100."),
    ):
        asked = f"All of {size} nodes fit a pod. With the percentage at {percent}, how many does the scheduler find?"
        lab.ask.count({0: "adaptive", 1: "floor"}.get(percent, "share"), asked, found[size][percent] or 0, why=why)
    hits = _hits(lab.record, 1)
    asked = f"{HOPEFULS} pods prefer the same one of 500 nodes, which has room. At 1%, do they all get it?"
    lab.ask.yes_or_no("window", asked, hits == HOPEFULS, why=f"{hits} did. It lies in one window of 100 in five.")


def _sweep(lab: Lab, schedulers: dict[int, str]) -> None:
    for size in _grid(lab.record)[0]:
        lab.set_topology(f"fleet:{size}")
        probes = [pod(f"probe-{size}-{percent}", schedulerName=name) for percent, name in schedulers.items()]
        lab.place(f"{size} nodes at {', '.join(map(str, schedulers))}%", *probes)
    favourite = lab.nodes()[-1]
    lab.note("favourite", favourite.name)
    for percent in sorted(schedulers.keys() & {1, 100}):
        hopefuls = pods(f"hopeful-{percent}", HOPEFULS, prefer=favourite, schedulerName=schedulers[percent])
        lab.place(f"hopefuls at {percent}%", *hopefuls)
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
    """The cluster sizes and the percentages."""
    return [99, 100, 101, seen.facts.get("size", SIZE), 500], [0, 1, seen.facts.get("share", SHARE), 100]


def _found(seen: Record) -> dict[int, dict[int, int | None]]:
    feasible = {pod.name: pod.feasible for placement in seen.placements.values() for pod in placement.pods}
    sizes, percentages = _grid(seen)
    return {size: {percent: feasible[f"probe-{size}-{percent}"] for percent in percentages} for size in sizes}


def _hits(seen: Record, percent: int) -> int:
    return seen.placements[f"hopefuls at {percent}%"].counts.get(seen.facts["favourite"], 0)
