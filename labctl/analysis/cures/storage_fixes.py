"""Proposes fixes for a claim whose StorageClass is missing, or whose volume is out of the pod's reach."""

from collections.abc import Iterator

from labctl.analysis.cures.fix import Fix, Rank, setting
from labctl.analysis.cures.situation import Situation
from labctl.cluster.controllers.base import annotations_of
from labctl.cluster.obstacles import claims_of
from labctl.kube.objects.fields import merge
from labctl.kube.objects.kinds import KINDS, Object, Ref, is_stored
from labctl.kube.objects.storage import DEFAULT_CLASS, NO_PROVISIONER
from labctl.scheduler.framework.causes import listed

CLAIM, CLASS = "PersistentVolumeClaim", "StorageClass"
_ANY_PROVISIONER = "your-driver.example.com"


def propose(found: Situation) -> Iterator[Fix]:
    causes = {each.rule: each for causes in found.causes.values() for each in causes}.values()
    for each in causes:
        if each.kind == "unboundClaim" and each.facts["storageClass"] not in found.cluster.objects[CLASS]:
            yield from _for_missing_class(found, each.facts["claim"], each.facts["storageClass"])
    if any(each.kind == "volumeAffinity" for each in causes):
        yield from _start_afresh(found)


def own_claims(found: Situation, pod_key: str) -> list[str]:
    """Return the keys of the claims that a StatefulSet makes for one of its pods."""
    templates = found.typed.spec.volume_claim_templates if found.typed else ()
    namespace, _, name = pod_key.partition("/")
    return [f"{namespace}/{each['metadata']['name']}-{name}" for each in templates]


def _for_missing_class(found: Situation, claim: str, name: str) -> Iterator[Fix]:
    usable = (each for each in found.cluster.objects[CLASS].values() if each["provisioner"] != NO_PROVISIONER)
    model = max(usable, key=lambda each: annotations_of(each).get(DEFAULT_CLASS[0]) == "true", default=None)
    as_default = {"annotations": {DEFAULT_CLASS[0]: "true"}}
    if model is None:
        metadata: Object = {"name": name} if name else {"name": "standard"} | as_default
        fields = {"provisioner": _ANY_PROVISIONER, "volumeBindingMode": "WaitForFirstConsumer"}
        yield Fix(
            f"create the StorageClass {name}" if name else "create a default StorageClass",
            create=[{"apiVersion": KINDS[CLASS].api_version, "kind": CLASS, "metadata": metadata} | fields],
            rank=Rank.KEEPS_THE_PODS,
            caveat=f"It needs a storage driver that runs in the cluster. Put its name in place of {_ANY_PROVISIONER}.",
        )
        return
    existing = model["metadata"]["name"]
    yield from _use_class(found, claim, name, existing)
    if name:
        text = f"create the StorageClass {name}, as a copy of {existing}"
        yield Fix(text, create=[model | {"metadata": {"name": name}}], rank=Rank.KEEPS_THE_PODS)
    else:
        yield Fix(
            f"make {existing} the default StorageClass",
            f"{CLASS}/{existing}",
            lambda obj: obj.update(merge(obj, {"metadata": as_default})),
            rank=Rank.KEEPS_THE_PODS,
        )


def _use_class(found: Situation, claim: str, missing: str, existing: str) -> Iterator[Fix]:
    """Propose another class. The field is immutable, in a claim and in a StatefulSet alike."""

    def edit(stateful_set: Object) -> None:
        for each in stateful_set["spec"]["volumeClaimTemplates"]:
            if (each["spec"].get("storageClassName") or "") == missing:
                each["spec"]["storageClassName"] = existing

    if is_stored(found.cluster.objects[CLAIM][claim]):
        text = f"recreate the unbound claim {claim} with storageClassName: {existing}"
        yield setting(text, Ref(CLAIM, claim), {"storageClassName": existing}, Rank.CHANGES_THE_PODS)
    elif claim in own_claims(found, found.pending[0].key):
        text = f"set storageClassName: {existing} in the volumeClaimTemplates of {found.name}"
        yield Fix(text, "/".join(found.ref), edit, rank=Rank.KEEPS_THE_PODS)
    else:
        text = f"set storageClassName: {existing} in the claim {claim}"
        yield setting(text, Ref(CLAIM, claim), {"storageClassName": existing})


def _start_afresh(found: Situation) -> Iterator[Fix]:
    """Propose deleting a StatefulSet's pending pods with their claims, so that they get new volumes."""
    claims = [key for pod in found.pending for key in claims_of(pod.template) if key in own_claims(found, pod.key)]
    if claims:
        pods = [pod.key for pod in found.pending]
        yield Fix(
            f"delete the claim {listed(claims)} and the pod {listed(pods)}, which loses the data",
            delete=[*(f"{CLAIM}/{key}" for key in claims), *(f"Pod/{key}" for key in pods)],
            rank=Rank.LOSES_DATA,
            caveat="It loses the data: the pod starts again with an empty volume.",
            loses_data=True,
        )
