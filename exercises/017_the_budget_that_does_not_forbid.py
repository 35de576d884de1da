"""The budget that does not forbid

A PodDisruptionBudget is enforced in one place: the Eviction API, which `kubectl drain` and autoscalers call. It refuses
an eviction that would leave fewer healthy pods than the budget wants, with 429, and the caller tries again later.

The scheduler does not call it. Preemption deletes its victims directly. It reads budgets only to prefer a node where
none is broken, and where there is no such node it goes ahead.

All the pods here have negative priorities, and the exercise skips if anyone else's pod could be a victim.

## Steps

1. **Do.** Put some pods on a node, under a budget that wants a few of them. Ask to evict each, as a drain does. Then
   add a more important pod that needs the whole node.
2. **Observe** each eviction's answer, and the preemption's victims.
3. **Expect** the evictions to stop at the budget's minimum, and the preemption to take all that are left.
4. **Teardown** deletes the pods, the budget and the priority classes.

## Write down

What a budget protects its pods from, and what protects them from preemption.
"""

from labctl.lab import Checks, Lab, Record, budget, pod, pods, priority_class

CLAIM = "Preemption only prefers to keep a budget, and a drain must."
TOPOLOGY = "workhorse"


def do(lab: Lab) -> None:
    [node] = lab.pick(1, cpu=100)
    count, wanted = lab.vary("pods and minimum", (3, 2), [(n, m) for n in range(3, 7) for m in range(1, n)])
    for value in (-100, -1):
        lab.create(priority_class(f"lab{value}", value))
    guarded = pods("guarded", count, cpu=node.free_cpu // count, pin=[node.name], priorityClassName="lab-100")
    lab.place("guarded", *guarded)
    lab.create(budget("guarded", min_available=wanted))
    answers = [lab.evict(each) for each in guarded]
    lab.note("answers", answers)
    asked = f"{count} pods run, and their budget has minAvailable: {wanted}. How many evictions go through?"
    lab.ask.count("drain", asked, answers.count(None), why=f"{count} - {wanted}, since nothing replaces a bare pod.")

    placed = lab.place("urgent", pod("urgent", cpu=node.free_cpu, pin=[node.name], priorityClassName="lab-1"))
    asked = "The budget allows no more disruption. A more important pod needs the whole node. How many are evicted?"
    why = "All that are left. The pod can go nowhere else, and preemption does not ask the Eviction API."
    lab.ask.count("preemption", asked, len(placed.victims), why=why)


def observe(lab: Lab) -> None:
    answers, victims = lab.record.facts["answers"], lab.record.placements["urgent"].victims
    rows = [(f"guarded-{n}", answer or "evicted", f"guarded-{n}" in victims) for n, answer in enumerate(answers)]
    lab.show.table("The same budget, twice", ["pod", "the Eviction API", "preempted"], rows)
    lab.show.finding(f"The budget kept {len(victims)} pods from a drain, and none of them from preemption.")


def expect(seen: Record, check: Checks) -> None:
    (count, wanted), answers = seen.facts["pods and minimum"], seen.facts["answers"]
    check.equal(
        "evictions stop at the minimum", [bool(each) for each in answers], [False] * (count - wanted) + [True] * wanted
    )
    check.real("the refusal", answers[-1:], wording=True)
    check.equal("preemption takes the rest", len(seen.placements["urgent"].victims), wanted)
