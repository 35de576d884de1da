"""Your own plugin

Exercise 000 claimed that a plugin is only a type with the right methods and an entry in a map. Here you get to be the
author. The file `plugins/energy.py`, beside this exercise, has a Filter that refuses nodes under maintenance and a
Score that favours nodes on solar power. Each is a class with one method. The Score gives 100 or 0, and all the default
scores together can favour one of these nodes by less than 400.

kube-scheduler loads only Go plugins that were compiled into it. But a cluster can have more than one scheduler, and a
pod names the one that it wants. So labctl starts a second one, in Python, with the stock plugins and yours. It watches
the cluster's API, and binds the pods that name one of its profiles.

## Steps

1. **Do.** Label one node as under maintenance, and another as solar. Start the second scheduler, with a profile for
   each plugin. Place six replicas by default, and with each profile.
2. **Observe** the three distributions, and the scores for a later replica.
3. **Expect** the Filter to empty the first node, and the Score to draw every replica to the second. Its weight is 10,
   so it offers 1,000 points, where spreading and free room together can offer no more than 400 against it.
4. **Teardown** takes the labels off. The second scheduler ends with the run.

Then copy `energy.py` into a `plugins/` folder of your own, beside your inventory or where you run labctl. Yours is
found first. Change it, run this again, and see which checks notice. To try it on pods of your own, give them
`schedulerName: mine`, and run `labctl scheduler serve --plugins plugins/energy.py --name mine --on TARGET`.

## Write down

The three distributions, and the least weight at which the Score would still get all six.
"""

from labctl.lab import Checks, Lab, Record, deployment, profile

CLAIM = "A Filter and a Score plugin of a few lines each, loaded into a profile, move a distribution."
TOPOLOGY = "workhorse"
REPLICAS = 6
RUNS = ("default", "with the Filter", "with the Score")


def do(lab: Lab) -> None:
    serviced, solar = nodes = lab.pick(2)
    lab.label(serviced, {"lesson/maintenance": "true"})
    lab.label(solar, {"lesson/energy": "solar"})
    lab.note("nodes", [serviced.name, solar.name])
    replicas, weight = lab.vary("replicas", REPLICAS, range(4, 13)), lab.vary("weight", 10, range(5, 20))
    careful, green = lab.free_name("careful"), lab.free_name("green")
    profiles = profile(careful, weights={"NoMaintenance": 1}), profile(green, weights={"GreenEnergy": weight})
    second = lab.serve("energy", *profiles)
    for label, scheduler in zip(RUNS, ("default-scheduler", careful, green), strict=True):
        workload = deployment("web", replicas, on=nodes, schedulerName=scheduler)
        lab.model.explain(label, workload, after=replicas - 1)
        lab.place(label, workload)
        lab.delete(workload)
    lab.note("bound by the second scheduler", second.bound)

    filtered, scored = (lab.record.placements[label].counts for label in ("with the Filter", "with the Score"))
    asked = f"With the Filter, how many of the replicas are on {serviced.name}?"
    lab.ask.count(
        "Filter", asked, filtered.get(serviced.name, 0), why="A Filter's refusal is final, whatever the scores."
    )
    last = lab.record.verdicts["with the Score"]
    asked = f"The Score weighs {weight}. How many points does it give {solar.name}?"
    lab.ask.count("points", asked, last.scores[solar.name].get("GreenEnergy", 0), why=f"100 × {weight}.")
    asked = f"With the Score and no Filter, how many of the replicas are on {solar.name}?"
    lab.ask.count("Score", asked, scored.get(solar.name, 0), why=f"Even for the last one: {last.arithmetic}")


def observe(lab: Lab) -> None:
    lab.show.placements("Where the replicas went", *RUNS)
    lab.show.rejections("Refusals with the Filter", "with the Filter")
    lab.show.scores("The last replica, with the Score", "with the Score")


def expect(seen: Record, check: Checks) -> None:
    (serviced, solar), replicas = seen.facts["nodes"], seen.facts.get("replicas", REPLICAS)
    check.equal(
        "by default, both nodes get replicas", sorted(seen.placements["default"].counts), sorted([serviced, solar])
    )
    check.equal("the Filter leaves one node", seen.placements["with the Filter"].counts, {solar: replicas})
    refused = {node: refusal.plugin for node, refusal in seen.verdicts["with the Filter"].rejected.items()}
    check.equal("the refusal is credited to it", refused.get(serviced), "NoMaintenance")
    check.equal("the Score draws every replica", seen.placements["with the Score"].counts, {solar: replicas})
    check.equal(
        "it does so without refusing a node", seen.verdicts["with the Score"].feasible, sorted([serviced, solar])
    )
    if (bound := seen.facts.get("bound by the second scheduler")) is not None:
        ours = sorted(pod.name for label in RUNS[1:] for pod in seen.placements[label].pods)
        check.equal("the second scheduler bound those pods, and no others", sorted(bound), ours)
