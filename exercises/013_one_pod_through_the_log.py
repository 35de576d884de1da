"""One pod through the log

At `-v=10` the scheduler tells all that it does with a pod, and each line belongs to one stage. An informer hears of
the pod and puts it in the queue. The *scheduling cycle* pops it, filters the nodes, scores them and reserves the best.
The *binding cycle* then asks the API to bind it.

Scheduling cycles run one at a time. Binding cycles wait for the network, so each runs beside the cycles that follow.
The scheduler need not wait, because it has *assumed* the pod: its cache counts the pod on its node already.

`-v=10` would also log the body of every API request, so this raises the level only for the scheduler's own files.

## Steps

1. **Do.** Raise the log level. Place one pod that has two nodes to choose from. Then hold several pods back with a
   taint, and lift it, so that all are in the queue at once.
2. **Observe** the one pod's lines beside their stages, and its logged scores beside the model's.
3. **Expect** the stages in their order, equal scores, and a second pod's cycle to start before the first is bound.
4. **Teardown** deletes the pods, and puts the node and the logging back.

## Write down

The line that ends the scheduling cycle, and what the scheduler believes about the pod from then on.
"""

from labctl.lab import Checks, Lab, Record, pod, pods

CLAIM = "Each line of the log belongs to an extension point, and the next pod starts before this one is bound."
TOPOLOGY = "workhorse"
LEVELS = "schedule_one=10,eventhandlers=3,default_binder=3"
ATTEMPT, BOUND = "Attempting to schedule pod", "Successfully bound pod to node"
STAGES = {
    "Add event for unscheduled pod": "PreEnqueue, QueueSort",
    ATTEMPT: "PreFilter, Filter",
    "Plugin scored node for pod": "PreScore, Score",
    "Calculated node's final score for pod": "Reserve, Permit next",
    "Attempting to bind pod to node": "Bind",
    BOUND: "PostBind",
}


def do(lab: Lab) -> None:
    nodes = lab.pick(2, cpu=200)
    lab.configure("logging", flags={"vmodule": LEVELS})
    lab.place("ballast", pod("ballast", cpu=nodes[0].free_cpu // 2, on=nodes[:1]))
    single = pod("single", cpu=lab.vary("cpu", 100, range(20, 100, 10)), on=nodes)
    verdict = lab.model.explain("single", single)
    lab.place("single", single)
    lines = [line for line in lab.log_lines(single) if line.message in STAGES]
    lab.note("lines", list(dict.fromkeys(line.message for line in lines)))
    scored = [line.values for line in lines if "plugin" in line.values and line.values["score"] != "0"]
    lab.note("scores", {f"{each['plugin']} on {each['node']}": int(each["score"]) for each in scored})
    lines_first = sum(line.message.startswith("Calculated") for line in lines)
    asked = "Of the nodes, the pod's affinity allows two. How many get a line with their final score?"
    lab.ask.count("final scores", asked, lines_first, why=f"Only feasible nodes are scored. {verdict.arithmetic}")

    lab.taint(nodes[1], "lesson", "013")
    burst = pods("burst", lab.vary("burst", 8, range(6, 13)), on=nodes[1:])
    lab.place("held back", *burst)
    lab.pause(2, "their back-off")
    earlier = len(lab.log_lines(*burst))
    lab.untaint(nodes[1], "lesson")
    lab.look_again("let go", *burst)
    order = [line.message for line in lab.log_lines(*burst)[earlier:] if line.message in (ATTEMPT, BOUND)]
    lab.note("order", ["attempt" if message == ATTEMPT else "bound" for message in order])
    asked = f"{len(burst)} pods are in the queue at once. How many Bindings does the scheduler post?"
    lab.ask.count("bindings", asked, order.count(BOUND), why="One for each pod, each in a goroutine of its own.")
    asked = "Does any pod's scheduling cycle start while an earlier pod's Binding is unanswered?"
    lab.ask.yes_or_no("overlap", asked, _overlap(lab.record) > 1, why="The earlier pod is assumed, so none need wait.")


def _overlap(seen: Record) -> int:
    """The most pods that were between their attempt and their binding at one time."""
    order: list[str] = seen.facts["order"]
    return max(order[:end].count("attempt") - order[:end].count("bound") for end in range(len(order) + 1))


def _modelled(seen: Record) -> dict[str, int]:
    scores = seen.verdicts["single"].scores
    return {f"{plugin} on {node}": score for node in scores for plugin, score in scores[node].items() if score}


def observe(lab: Lab) -> None:
    seen = lab.record
    lab.show.table("One pod's lines", ["stage", "line"], [(STAGES[line], line) for line in seen.facts["lines"]])
    rows = [(what, seen.facts["scores"].get(what), score) for what, score in sorted(_modelled(seen).items())]
    lab.show.table("Its scores, weighted", ["", "logged", "the model's"], rows)
    lab.show.text("The burst, in the order of the log", " ".join(seen.facts["order"]))
    lab.show.finding(f"The log has the model's scores. Up to {_overlap(seen)} pods were under way at once.")


def expect(seen: Record, check: Checks) -> None:
    check.real("one pod's lines, in their order", seen.facts["lines"], wording=True)
    check.equal("the logged scores are the model's", seen.facts["scores"], _modelled(seen))
    overlap = _overlap(seen)
    check.that("a cycle starts before the last pod is bound", overlap > 1, expected="2 or more at once", actual=overlap)
