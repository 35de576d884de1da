"""The knob moves

Exercise 001 showed that `percentageOfNodesToScore` does nothing below a floor. Now grow the cluster past it. The
scheduler needs only Node objects, so 500 made-up nodes cost nothing. They would do harm on a real cluster, where
they would draw DaemonSet pods and use up address ranges, so this exercise runs on `sim` and `local` only.

The scheduler stops filtering once it has enough nodes that fit, scores only those, and starts its next search where
this one ended. The price is that the best node may lie outside the window.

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
SIZES = (99, 100, 101, 250, 500)
PERCENTAGES = (0, 1, 50, 100)
LOG_COUNTS = {"vmodule": "schedule_one=2"}
HOPEFULS = 10


def do(lab: Lab) -> None:
    lab.need_made_up_nodes()
    if lab.minor > 25:
        profiles = [profile(f"at-{percent}", percentageOfNodesToScore=percent) for percent in PERCENTAGES]
        lab.configure("four profiles", profiles=profiles, flags=LOG_COUNTS)
        _sweep(lab, {percent: f"at-{percent}" for percent in PERCENTAGES})
    else:
        for percent in PERCENTAGES:
            lab.configure(f"{percent}%", percentageOfNodesToScore=percent, flags=LOG_COUNTS)
            _sweep(lab, {percent: "default-scheduler"})


def _sweep(lab: Lab, schedulers: dict[int, str]) -> None:
    for size in SIZES:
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
    found = _found(lab.record)
    rows = [[size, *(f"{found[size][p]} ({nodes_to_find(size, p)})" for p in PERCENTAGES)] for size in SIZES]
    lab.show.table("feasibleNodes in the log (and by the formula)", ["nodes", *(f"at {p}%" for p in PERCENTAGES)], rows)
    sizes = range(0, 5001, 50)
    curves = {f"at {percent}%": {size: nodes_to_find(size, percent) for size in sizes} for percent in PERCENTAGES}
    lab.show.curves("How many nodes are scored", "nodes", "nodes scored", curves)
    hits = [(f"{percent}%", f"{_hits(lab.record, percent)} of {HOPEFULS}") for percent in (1, 100)]
    lab.show.table("What sampling costs", ["percentage", "pods on the node that they prefer"], hits)


def expect(seen: Record, check: Checks) -> None:
    for size, found in _found(seen).items():
        check.equal(f"{size} nodes: the formula is exact", found, {p: nodes_to_find(size, p) for p in PERCENTAGES})
        check.real(f"{size} nodes: feasibleNodes by percentage", found)
    check.real("at 100%, pods on the best node", _hits(seen, 100))
    hits = _hits(seen, 1)
    check.that("at 1%, the window misses it", hits < HOPEFULS, expected=f"fewer than {HOPEFULS}", actual=hits)
    check.predictions()


def teardown(lab: Lab) -> None:
    lab.clear()
    lab.reset(percentageOfNodesToScore=0)


def _found(seen: Record) -> dict[int, dict[int, int | None]]:
    feasible = {pod.name: pod.feasible for placement in seen.placements.values() for pod in placement.pods}
    return {size: {percent: feasible[f"probe-{size}-{percent}"] for percent in PERCENTAGES} for size in SIZES}


def _hits(seen: Record, percent: int) -> int:
    return seen.placements[f"hopefuls at {percent}%"].counts.get(seen.facts["favourite"], 0)
