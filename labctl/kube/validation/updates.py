"""The API server's rules on updates of Jobs and claims, where what may change depends on the object's state."""

from collections.abc import Callable

from labctl.kube.objects import quantity
from labctl.kube.objects.fields import FieldError, convert, merge
from labctl.kube.objects.kinds import Object
from labctl.kube.objects.storage import Claim
from labctl.kube.objects.types import Amounts, Condition, Loose
from labctl.kube.validation.errors import invalid_value
from labctl.kube.validation.immutable import with_container_fields_of, with_fields_of
from labctl.kube.versions.releases import Release

SameTemplate = Callable[[Object, Object], bool]
"""A function that says whether a new pod template equals a stored one."""

_STORAGE = "spec.resources.requests.storage"


class _Status(Loose, frozen=True):
    """The status fields of a Job or a claim that decide which updates are allowed."""

    start_time: object = None
    active: int = 0
    conditions: tuple[Condition, ...] = ()
    capacity: Amounts = {}


def check_job(before: Object, after: Object, release: Release, same: SameTemplate) -> None:
    """Refuse a change to a Job's completions or template, except where upstream allows one."""
    old, new = before["spec"], after["spec"]
    if (completions := _completions(new)) != _completions(old):
        if not (new.get("completionMode") == "Indexed" and release.elastic_indexed_jobs):
            raise FieldError("spec.completions", "field is immutable")
        if completions != new.get("parallelism", 1):
            raise invalid_value("spec.completions", completions, "can only be modified in tandem with spec.parallelism")
    was, template = old.get("template"), new.get("template")
    if not was or was == template:
        return
    if not (template and _template_may_change(before, release) and same(_reset(template, was, release), was)):
        raise FieldError("spec.template", "field is immutable")


def check_claim_size(before: Object, after: Object, release: Release) -> None:
    """Refuse a new size for a claim that is not bound, and a smaller size unless it takes back a failed expansion."""
    old, new = convert(before, Claim), convert(after, Claim)
    if new.size != old.size and old.status.phase != "Bound":
        raise FieldError(
            "spec", "Forbidden: spec is immutable after creation except resources.requests for bound claims"
        )
    if new.size >= old.size:
        return
    if not release.failed_expansion_can_be_reduced:
        raise FieldError(_STORAGE, "Forbidden: field can not be less than previous value")
    if new.size <= quantity.value(_status(before).capacity.get("storage", "0")):
        raise FieldError(_STORAGE, "Forbidden: field can not be less than status.capacity")


def _status(obj: Object) -> _Status:
    return convert(obj.get("status") or {}, _Status, "status")


def _completions(spec: Object) -> object:
    """Return a Job's completions. They default to 1 only if parallelism is not set either."""
    return spec.get("completions", None if "parallelism" in spec else 1)


def _template_may_change(job: Object, release: Release) -> bool:
    """Whether a Job is suspended and has never started or, in newer releases, has stopped all its pods."""
    status = _status(job)
    stopped = not status.active and any((each.type, each.status) == ("Suspended", "True") for each in status.conditions)
    return bool(job["spec"].get("suspend")) and (not status.start_time or (stopped and release.stopped_jobs_may_change))


def _reset(template: Object, was: Object, release: Release) -> Object:
    """Return a suspended Job's new template, with the fields that may change set back to their old values."""
    spec = with_fields_of(template["spec"], was["spec"], ("nodeSelector", "tolerations", "schedulingGates"))
    node_affinity = (was["spec"].get("affinity") or {}).get("nodeAffinity")
    affinity = merge(spec.get("affinity"), {"nodeAffinity": None}) | (
        {"nodeAffinity": node_affinity} if node_affinity else {}
    )
    spec = with_fields_of(spec, {"affinity": affinity} if affinity else {}, ["affinity"])
    if release.stopped_jobs_may_change:
        spec = with_container_fields_of(spec, was["spec"], ["resources"])
    return with_fields_of(template, was, ["metadata"]) | {"spec": spec}
