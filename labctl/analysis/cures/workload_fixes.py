"""Proposes fixes for a workload: to its rollout strategy, its pod template and its stale pods, and new nodes."""

import math
from collections.abc import Callable, Iterator
from functools import partial

from msgspec.structs import replace

from labctl.analysis.cures import budget_fixes, near_misses, storage_fixes
from labctl.analysis.cures.fix import Fix, Rank, setting
from labctl.analysis.cures.pod_fixes import Fixer
from labctl.analysis.cures.situation import Situation
from labctl.analysis.to_objects import node_like
from labctl.kube.config import Config
from labctl.kube.objects.controllers import HASH_LABEL, Controller, scaled
from labctl.kube.objects.kinds import Object
from labctl.scheduler.framework.causes import Cause, listed

MOST_RULE_SETS = 4  # the most combinations of failed rules to fix in the template
# The kinds of cause that can go away when a workload's old pods stop.
_CAUSED_BY_PODS = (
    *("resource", "hostPort", "podAntiAffinity", "othersAntiAffinity", "skew", "claimInUse", "disk", "volumeLimit"),
    *("devicesInUse", "deviceCounter", "deviceCapacity", "claimAllocated"),
)


def propose(found: Situation, config: Config, crowd: int = 0) -> list[list[Fix]]:
    """Return the sets of fixes that might each solve the workload's problem, the mildest first.

    A lowered request leaves room for `crowd` pods, if that is more than the workload lacks.
    """
    single = [*_deletions(found), *storage_fixes.propose(found)]
    if found.blocked:
        single += budget_fixes.propose(found)
    if found.typed:
        single += [*_strategies(found, found.typed), *_spreading_by_revision(found)]
    sets = [[fix] for fix in single]
    if found.pending:
        sets += [*_for_the_template(found, config, max(crowd, found.missing)), *([fix] for fix in _new_nodes(found))]
    distinct = {tuple(fix.text for fix in fixes): fixes for fixes in sets}
    return sorted(distinct.values(), key=lambda fixes: (max(fix.rank for fix in fixes), len(fixes)))


def _strategies(found: Situation, typed: Controller) -> Iterator[Fix]:
    """Propose rollout strategies that stop old pods sooner."""
    if not found.outdated or (found.causes and not any(map(_may_free_up, found.causes.values()))):
        return
    unavailable = len(found.stranded) + len(found.failing)
    if typed.kind == "DaemonSet" and typed.spec.update_strategy.type != "OnDelete":
        limits, nodes = typed.spec.update_strategy.rolling_update, len(found.pods)
        has_surge = bool(scaled(limits.max_surge, 0, nodes, math.ceil))
        if has_surge or scaled(limits.max_unavailable, 1, nodes, math.ceil) <= unavailable:
            yield _limits(found, "updateStrategy", unavailable + 1, no_surge=has_surge)
    elif typed.kind == "Deployment" and typed.spec.strategy.type != "Recreate":
        allowed = scaled(typed.spec.strategy.rolling_update.max_unavailable, "25%", typed.spec.replicas, math.floor)
        yield _limits(found, "strategy", max(allowed, unavailable + 1), no_surge=True)
        recreate = {"strategy": {"type": "Recreate", "rollingUpdate": None}}
        fix = setting(f"set the strategy of {found.name} to Recreate", found.ref, recreate, Rank.INTERRUPTS)
        yield fix._replace(causes_downtime=True, caveat="Each rollout then has downtime: all old pods stop first.")


def _may_free_up(causes: list[Cause]) -> bool:
    too_large = (each.kind == "resource" and each.facts["wanted"] > each.facts["allocatable"] for each in causes)
    return all(each.kind in _CAUSED_BY_PODS for each in causes) and not any(too_large)


def _limits(found: Situation, field: str, unavailable: int, *, no_surge: bool) -> Fix:
    limits = ({"maxSurge": 0} if no_surge else {}) | {"maxUnavailable": unavailable}
    words = " and ".join(f"{name}: {number}" for name, number in limits.items())
    return setting(f"set {words} in {found.name}", found.ref, {field: {"rollingUpdate": limits}})


def _spreading_by_revision(found: Situation) -> Iterator[Fix]:
    """Propose that a Deployment's spread constraints count only the pods of one revision."""

    def lacking(obj: Object) -> list[Object]:
        constraints = obj["spec"].get("template", {}).get("spec", {}).get("topologySpreadConstraints", ())
        hard = (each for each in constraints if each["whenUnsatisfiable"] == "DoNotSchedule")
        return [each for each in hard if each.get("labelSelector") and HASH_LABEL not in each.get("matchLabelKeys", ())]

    def edit(obj: Object) -> None:
        for each in lacking(obj):
            each["matchLabelKeys"] = [*each.get("matchLabelKeys", ()), HASH_LABEL]

    is_about_skew = any(each.kind == "skew" for causes in found.causes.values() for each in causes)
    is_plausible = (is_about_skew and found.outdated) or not (found.pending or found.blocked)
    if found.ref.kind == "Deployment" and is_plausible and lacking(found.cluster.objects["Deployment"][found.ref.key]):
        text = f"add matchLabelKeys: [{HASH_LABEL}] to the spread constraints of {found.name}"
        yield Fix(text, "/".join(found.ref), edit, rank=Rank.KEEPS_THE_PODS)


def _deletions(found: Situation) -> Iterator[Fix]:
    """Propose deleting the pods that a StatefulSet waits for, and will never replace by itself."""
    if found.ref.kind != "StatefulSet":
        return
    if stale := [key for key, pod in found.outdated.items() if not (pod.node and pod.ready)]:
        text = f"delete the pod {listed(stale)}, so that it is made again from the current template"
        fix = Fix(text, delete=[f"Pod/{key}" for key in stale], rank=Rank.KEEPS_THE_PODS)
        has_data = any(found.outdated[key].node and found.outdated[key].template.empty_dirs for key in stale)
        yield fix._replace(loses_data=True, caveat="It loses the data in the pod's emptyDir.") if has_data else fix
    if stranded := [pod.key for pod in found.stranded if pod.template.terminating]:
        yield Fix(
            f"force-delete the pod {listed(stranded)}, once you know that its node is off",
            delete=[f"Pod/{key}" for key in stranded],
            rank=Rank.LOSES_DATA,
            caveat="If the old pod still runs, two pods have one identity, which can corrupt or lose data.",
            loses_data=True,
        )


def _for_the_template(found: Situation, config: Config, count: int) -> Iterator[list[Fix]]:
    """Yield the fixes that would place a pending pod, as edits of the template that it was made from."""
    pod = found.pending[0]
    fixer = Fixer(found.cluster, pod)
    sets = [] if found.causes else [fixer.unblocking(config)]
    for rules, node, causes in near_misses.distinct(found.causes)[:MOST_RULE_SETS]:
        shared = [_shared_out(found, each, rules, count) for each in causes]
        for variant in (causes, shared) if shared != causes else (causes,):
            choices = [[fix for fix in fixer.choices(cause, node) if not fix.delete] for cause in variant]
            sets += near_misses.in_turn(choices)
    for fixes in filter(None, sets):
        yield [_moved(fix, found) if found.typed and fix.target == f"Pod/{pod.key}" else fix for fix in fixes]


def _shared_out(found: Situation, cause: Cause, fixed: frozenset[str], count: int) -> Cause:
    """Return a shortage of a resource as if a node had only the amount with which `count` pods would fit.

    They can use the nodes that fail no rules but the `fixed` ones.
    """
    if cause.kind != "resource":
        return cause
    usable = (each for each in found.causes.values() if near_misses.rules_of(each) <= fixed)
    free = [max(each.free_amount, 0) for causes in usable for each in causes if each.rule == cause.rule]
    low, high = 0, cause.free_amount
    while low < high:
        middle = (low + high + 1) // 2
        low, high = (middle, high) if sum(each // middle for each in free) >= count else (low, middle - 1)
    return replace(cause, facts=cause.facts | {"free": low}) if low else cause


def _moved(fix: Fix, found: Situation) -> Fix:
    def edit(of_pod: Callable[[Object], object], workload: Object) -> None:
        of_pod(workload["spec"]["template"])

    assert fix.edit
    return fix._replace(target="/".join(found.ref), edit=partial(edit, fix.edit))


def _new_nodes(found: Situation) -> Iterator[Fix]:
    """Propose one more node and, if that is too few, as many as the pending pods need."""
    requests, cluster = found.pending[0].template.demand.requests | {"pods": 1}, found.cluster
    for model in near_misses.models(cluster, found.causes)[:2] if found.ref.kind != "DaemonSet" else ():
        has = cluster.nodes[model].allocatable
        each_holds = min(has.get(name, 0) // amount for name, amount in requests.items() if amount)
        if any(cause.kind != "resource" for cause in found.causes[model]):
            each_holds = 1
        for count in sorted({1, math.ceil(found.missing / max(each_holds, 1))}):
            made = [obj for number in range(count) for obj in node_like(cluster, model, number + 1)]
            text = f"add one node like {model}" if count == 1 else f"add {count} nodes like {model}"
            yield Fix(text, create=made, rank=Rank.ADDS_NODES)
