"""Whether the API server accepts an applied object as an update of the one that it has stored."""

from functools import partial

from labctl.cluster.api.store import Store
from labctl.cluster.files import fingerprints, ownership, template_diff
from labctl.common.errors import ApiError
from labctl.kube import admission
from labctl.kube.objects.controllers import CONTROLLERS, DIGEST, UNKNOWN_DIGEST
from labctl.kube.objects.fields import FieldError, convert, merge
from labctl.kube.objects.kinds import Object, amended, is_stored, ref_of
from labctl.kube.objects.redact import redact, redact_template
from labctl.kube.objects.storage import OLD_CLASS, Claim
from labctl.kube.validation.errors import Forbidden
from labctl.kube.validation.objects import check_change, check_rules

# The immutable fields of workloads that snapshots of formats 1 and 2 do not have.
_NOT_IN_OLD_SNAPSHOTS = ("serviceName", "revisionHistoryLimit", "managedBy", "backoffLimitPerIndex", "successPolicy")
_NOT_EXPANDABLE = (
    "only dynamically provisioned pvc can be resized and the storageclass that provisions the pvc must support resize"
)


def check(store: Store, stored: Object, merged: Object) -> None:
    """Raise a FieldError if the update is refused. If the files cannot show that, note it in `store.unjudged`."""
    check_rules(merged, store.cluster.release)
    if stored["kind"] == "StorageClass" and fingerprints.changes_parameters(stored, merged):
        raise FieldError("parameters", "field is immutable")
    is_claim = stored["kind"] == "PersistentVolumeClaim"
    if is_claim and not is_stored(stored):  # it comes from an earlier file, and is taken to be bound by now
        stored = amended(stored, status={"phase": "Bound", "capacity": stored["spec"]["resources"]["requests"]})
    check_change(stored, _comparable(stored, merged), store.cluster.release, partial(_same_template, store, stored))
    if stored["kind"] in ("StorageClass", "StatefulSet") and (names := fingerprints.uncompared(stored, merged)):
        store.unjudged[ref_of(stored)] = f"{names[0]} may not change, and a snapshot keeps nothing of a credential"
    if is_claim and convert(merged, Claim).size > convert(stored, Claim).size:
        _admit_expansion(store, stored, merged)


def _comparable(stored: Object, merged: Object) -> Object:
    """Return the new object without the differences that come only from how the stored one was saved."""
    old, new = stored.get("spec", {}), merged.get("spec", {})
    if (
        stored["kind"] == "Job"
        and "completions" not in new
        and old.get("completions", int("parallelism" not in old)) == 1
    ):
        merged = amended(merged, spec={"completions": 1})  # the API server's default, which no manifest removes
    template = old.get("template") if stored["kind"] in CONTROLLERS and is_stored(stored) else None
    digest = fingerprints.digest_of(template) if template else ""
    if digest == UNKNOWN_DIGEST:
        merged = amended(merged, spec={"volumeClaimTemplates": redact(merged)["spec"].get("volumeClaimTemplates")})
        merged = amended(merged, spec={name: None for name in _NOT_IN_OLD_SNAPSHOTS if name not in old})
    elif digest:
        merged = amended(merged, spec={"volumeClaimTemplates": fingerprints.redacted_claims(merged)})
    return merged


def _same_template(store: Store, job: Object, new: Object, old: Object) -> bool:
    """Whether a suspended Job's template is unchanged. `new` has the old values in all the fields that may change."""
    if not (digest := fingerprints.digest_of(old)):
        return template_diff.same(new, old)
    if digest == UNKNOWN_DIGEST:  # only a change that the snapshot shows counts
        return template_diff.contained(old, new)
    if not template_diff.same(redact_template(new), old):
        return False
    unmarked = merge(new, {"metadata": {"annotations": {DIGEST: None}}})
    if not fingerprints.has_template(job, unmarked, ownership.of(job)):
        store.unjudged[ref_of(job)] = "the snapshot cannot show whether its template changes only where the API allows"
    return True


def _admit_expansion(store: Store, stored: Object, merged: Object) -> None:
    """Run the admission plugins that can refuse a larger claim: LimitRanger, the resize plugin and ResourceQuota."""
    cluster, claim = store.cluster, convert(merged, Claim)
    admission.check_claim_limits(claim, lambda kind: cluster.objects[kind].values())
    name = str(claim.metadata.annotations.get(OLD_CLASS) or claim.spec.storage_class_name or "")
    storage_class = cluster.objects["StorageClass"].get(name)
    if storage_class:
        is_known = "allowVolumeExpansion" in storage_class or not cluster.gaps.old_snapshot
    else:
        is_known = "StorageClass" not in cluster.gaps.kinds or (not name and is_stored(stored))
    if not is_known:
        store.unjudged[ref_of(merged)] = "it grows, and the files do not show whether its StorageClass allows that"
    elif not (storage_class and storage_class.get("allowVolumeExpansion")):
        raise Forbidden("", _NOT_EXPANDABLE)
    try:
        store.quotas.admit_object(merged, replacing=stored)
    except ApiError as error:
        raise FieldError("", str(error)) from None
