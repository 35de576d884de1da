"""Validation of Deployments, ReplicaSets, ReplicationControllers, StatefulSets, DaemonSets, Jobs and CronJobs."""

import re

from labctl.kube.objects import unknown_fields
from labctl.kube.objects.controllers import Controller
from labctl.kube.objects.fields import FieldError, convert, map_at, maps_at, merge, without_nulls
from labctl.kube.objects.kinds import Object
from labctl.kube.objects.selectors import matches
from labctl.kube.objects.storage import Claim
from labctl.kube.objects.types import Count, Loose
from labctl.kube.validation import pod_details, pod_spec
from labctl.kube.validation.errors import invalid_value, one_of, required
from labctl.kube.validation.immutable import JOB_FIELDS
from labctl.kube.validation.names import check_labels, check_selector
from labctl.kube.versions.releases import Release

_CRON_RANGES = (0, 59), (0, 23), (1, 31), (1, 12), (0, 6)
_ZERO = (0, "0%")
_RESTART_POLICY = "spec.template.spec.restartPolicy"


class _Metadata(Loose, frozen=True):
    name: str = ""
    generate_name: str = ""
    namespace: str = ""
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}


class Envelope(Loose, frozen=True):
    """The metadata and the undecoded spec of an object or a template."""

    metadata: _Metadata = _Metadata()
    spec: Object = {}


class _Workload(Loose, frozen=True):
    template: Envelope | None = None
    volume_claim_templates: tuple[Envelope, ...] = ()
    min_ready_seconds: Count = 0
    progress_deadline_seconds: Count = 600
    ttl_seconds_after_finished: Count = 0


class _CronJob(Loose, frozen=True):
    job_template: Envelope = Envelope()
    schedule: str = ""
    concurrency_policy: str = ""


def check_readable(obj: Object, controller: Controller, may_be_newer: bool) -> None:
    """Check the fields that the simulator reads. If the workload `may_be_newer` than labctl, unknown fields pass."""
    selector = controller.selector()
    if controller.kind != "ReplicationController":
        check_selector(controller.label_selector(), "spec.selector")
    may_be_newer |= bool(controller.metadata.uid)
    if not may_be_newer:
        unknown_fields.check(obj["spec"], unknown_fields.CONTROLLER_SPEC, "spec")
        unknown_fields.check(obj["spec"].get("template") or {}, unknown_fields.POD, "spec.template")
    if controller.spec.template is None:
        if controller.spec.selector is None:
            raise FieldError("spec", "missing required field template")
        return  # enough for default spreading, which reads only the selector
    spec, path = controller.spec.template.spec, "spec.template.spec"
    if controller.spec.volume_claim_templates:
        spec = with_claims_named(obj)["spec"]["template"]["spec"]
    try:
        pod_spec.check_defaulted(pod_spec.decode(spec, path), False)
    except FieldError:  # unknown fields are reported later, for each pod that has them
        if not (
            may_be_newer and (unknown_fields.in_pod_spec(spec, path) or pod_spec.remove_unknown(without_nulls(spec)))
        ):
            raise
    check_labels(controller.labels, "spec.template.metadata.labels")
    for index, claim in enumerate(controller.spec.volume_claim_templates):
        convert(claim, Claim, f"spec.volumeClaimTemplates[{index}]")
    if controller.kind != "Job" and not matches(selector, controller.labels):
        raise FieldError("spec.selector", "is missing, or does not match the template's labels")


def check_rules(obj: Object, typed: Controller, release: Release) -> None:
    """Check a workload's selector, restart policy and update strategy."""
    if typed.kind != "Job":
        _check_long_running(typed)
    match typed.kind:
        case "Deployment":
            _check_deployment(obj, typed)
        case "DaemonSet":
            _check_daemon_set(typed)
        case "StatefulSet":
            _check_stateful_set(obj, typed)
        case "Job":
            _check_job(obj, typed)
            _check_job_policies(obj["spec"], typed, release)


def check_percentage(share: int | str | None, field: str) -> None:
    if isinstance(share, str) and int(share[:-1]) > 100:
        raise invalid_value(field, share, "must not be greater than 100%")


def _check_long_running(typed: Controller) -> None:
    """Check the rules that all workloads but Jobs share."""
    if typed.spec.selector is not None and typed.kind != "ReplicationController" and not typed.selector():
        raise invalid_value("spec.selector", {}, f"empty selector is invalid for {typed.kind.lower()}")
    pod = typed.spec.template.spec if typed.spec.template else {}
    one_of(_RESTART_POLICY, pod.get("restartPolicy"), "Always")
    if pod.get("activeDeadlineSeconds") is not None:
        owner = "ReplicaSet" if typed.kind == "Deployment" else typed.kind
        problem = f"Forbidden: activeDeadlineSeconds in {owner} is not Supported"
        raise FieldError("spec.template.spec.activeDeadlineSeconds", problem)


def _check_deployment(obj: Object, typed: Controller) -> None:
    strategy, path = typed.spec.strategy, "spec.strategy.rollingUpdate"
    limits = strategy.rolling_update
    one_of("spec.strategy.type", strategy.type, "Recreate", "RollingUpdate")
    if strategy.type == "Recreate" and obj["spec"]["strategy"].get("rollingUpdate") is not None:
        raise FieldError(path, "Forbidden: may not be specified when strategy `type` is 'Recreate'")
    if limits.max_surge in _ZERO and limits.max_unavailable in _ZERO:
        raise FieldError(f"{path}.maxUnavailable", "may not be 0 when `maxSurge` is 0")
    check_percentage(limits.max_unavailable, f"{path}.maxUnavailable")


def _check_daemon_set(typed: Controller) -> None:
    strategy, path = typed.spec.update_strategy, "spec.updateStrategy.rollingUpdate"
    limits = strategy.rolling_update
    one_of("spec.updateStrategy.type", strategy.type, "RollingUpdate", "OnDelete")
    if strategy.type == "OnDelete":
        return
    if (limits.max_surge not in (None, *_ZERO)) == (limits.max_unavailable not in _ZERO):
        raise FieldError(path, "exactly one of maxSurge and maxUnavailable must be above 0")
    check_percentage(limits.max_unavailable, f"{path}.maxUnavailable")
    check_percentage(limits.max_surge, f"{path}.maxSurge")


def _check_stateful_set(obj: Object, typed: Controller) -> None:
    spec = typed.spec
    one_of("spec.updateStrategy.type", spec.update_strategy.type, "RollingUpdate", "OnDelete")
    if spec.update_strategy.type == "OnDelete" and obj["spec"]["updateStrategy"].get("rollingUpdate") is not None:
        raise FieldError("spec.updateStrategy.rollingUpdate", "only allowed for updateStrategy 'RollingUpdate'")
    when_scaled = spec.persistent_volume_claim_retention_policy.when_scaled
    one_of("spec.persistentVolumeClaimRetentionPolicy.whenScaled", when_scaled, "Retain", "Delete")


def _check_job(obj: Object, typed: Controller) -> None:
    spec = typed.spec
    one_of("spec.completionMode", spec.completion_mode, "NonIndexed", "Indexed")
    # If a Job sets neither completions nor parallelism, completions defaults to 1.
    if spec.completion_mode == "Indexed" and spec.completions is None and obj["spec"].get("parallelism") is not None:
        raise required("spec.completions", "when completion mode is Indexed")
    policy = spec.template and spec.template.spec.get("restartPolicy")
    if policy:
        _check_job_restart_policy(policy, _RESTART_POLICY)
    if policy == "OnFailure" and spec.pod_failure_policy:
        raise invalid_value(_RESTART_POLICY, policy, 'only "Never" is supported when podFailurePolicy is specified')


def _check_job_policies(given: Object, typed: Controller, release: Release) -> None:
    """Check the fields of a Job that older releases drop, and that each require another setting."""
    present = {name for name, span in JOB_FIELDS.items() if release.minor in span and given.get(name) is not None}
    for name in sorted(present & {"backoffLimitPerIndex", "maxFailedIndexes", "successPolicy"}):
        if typed.spec.completion_mode != "Indexed":
            raise invalid_value(f"spec.{name}", given[name], "requires indexed completion mode")
    if "maxFailedIndexes" in present and "backoffLimitPerIndex" not in present:
        raise required("spec.backoffLimitPerIndex", "when maxFailedIndexes is specified")
    if "podReplacementPolicy" in present:
        others = () if "podFailurePolicy" in present else ("TerminatingOrFailed",)
        one_of("spec.podReplacementPolicy", typed.spec.pod_replacement_policy, "Failed", *others)


def _check_job_restart_policy(policy: object, field: str) -> None:
    if not policy or policy == "Always":
        raise required(field, 'valid values: "OnFailure", "Never"')
    one_of(field, policy, "OnFailure", "Never")


def check_cron_job_details(given: Object) -> None:
    """Check a CronJob's schedule and concurrency policy, and the details of its Job template."""
    spec = convert(given, _CronJob, "spec")
    if not (fields := spec.schedule.split()):
        raise required("spec.schedule")
    count = len(fields) - ("TZ=" in fields[0])
    if count != 5 and "@" not in spec.schedule:
        raise invalid_value("spec.schedule", spec.schedule, f"expected exactly 5 fields, found {count}")
    for field, (least, most) in zip(fields, _CRON_RANGES, strict=False) if len(fields) == 5 else ():
        if not all(least <= int(number) <= most for number in re.findall(r"(?<![/\d])\d{1,9}", field)):
            raise invalid_value("spec.schedule", spec.schedule, f"{field} is not between {least} and {most}")
    one_of("spec.concurrencyPolicy", spec.concurrency_policy, "Allow", "Forbid", "Replace")
    check_details("Job", spec.job_template.spec, "spec.jobTemplate.spec")


def with_claims_named(stateful_set: Object) -> Object:
    """Return a StatefulSet with a claimName in each claim volume that a claim template of the same name replaces."""
    names = [map_at(each, "metadata").get("name") for each in maps_at(stateful_set, "spec", "volumeClaimTemplates")]
    volumes = maps_at(stateful_set, "spec", "template", "spec", "volumes")
    named = [
        merge(each, {"persistentVolumeClaim": {"claimName": each.get("name")}})
        if each.get("name") in names and isinstance(each.get("persistentVolumeClaim"), dict)
        else each
        for each in volumes
    ]
    return (
        stateful_set if named == volumes else merge(stateful_set, {"spec": {"template": {"spec": {"volumes": named}}}})
    )


def check_details(kind: str, given: Object, path: str) -> None:
    """Check the fields of a workload's spec that cannot affect scheduling."""
    spec = convert(given, _Workload, path)
    if kind == "Deployment" and (deadline := spec.progress_deadline_seconds) <= spec.min_ready_seconds:
        raise invalid_value(f"{path}.progressDeadlineSeconds", deadline, "must be greater than minReadySeconds")
    if spec.template is None:
        return
    claims = tuple(each.metadata.name for each in spec.volume_claim_templates)
    pod_details.check(spec.template.spec, f"{path}.template.spec", claims)
    if kind == "Job" and not spec.template.spec.get("restartPolicy"):
        _check_job_restart_policy(None, f"{path}.template.spec.restartPolicy")
