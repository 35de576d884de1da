"""Which updates the API server refuses."""

import pytest

from labctl.kube.objects.fields import FieldError
from labctl.kube.validation import immutable
from labctl.kube.versions.ranges import until
from labctl.kube.versions.releases import named

SPEC = {"containers": [{"name": "c", "image": "a"}]}
GATED = SPEC | {"schedulingGates": [{"name": "wait"}]}


def test_a_field_is_immutable_only_in_its_releases(monkeypatch):
    monkeypatch.setitem(immutable.IMMUTABLE, "Job", [immutable.Immutable("spec.a.b", span=until(30))])
    before, after = ({"kind": "Job", "metadata": {}, "spec": spec} for spec in ({}, {"a": {"b": 1}}))
    immutable.check_fields(before, after, named("1.31"))
    with pytest.raises(FieldError, match=r"spec\.a\.b: field is immutable"):
        immutable.check_fields(before, after, named("1.30"))


@pytest.mark.parametrize(
    ("before", "change", "allowed"),
    [
        (SPEC, {"containers": [{"name": "c", "image": "b"}]}, True),
        (SPEC, {"initContainers": []}, True),
        (SPEC, {"tolerations": [{"operator": "Exists"}]}, True),
        (SPEC, {"containers": [{"name": "d", "image": "a"}]}, False),
        (SPEC | {"initContainers": [{"name": "i"}]}, {"initContainers": []}, False),
        (SPEC, {"nodeSelector": {"a": "b"}}, False),
        (GATED, {"nodeSelector": {"a": "b"}, "schedulingGates": []}, True),
        (GATED, {"schedulerName": "other"}, False),
    ],
)
def test_which_fields_of_a_pod_may_change(before, change, allowed):
    try:
        immutable.check_pod_spec(before, before | change, lambda spec: spec == before)
    except FieldError:
        assert not allowed
    else:
        assert allowed


def test_an_update_with_text_in_place_of_an_object_names_the_field():
    before, after = ({"kind": "PersistentVolumeClaim", "spec": {"resources": each}} for each in ({}, "1Gi"))
    with pytest.raises(FieldError, match=r"spec\.resources: expected object, got str"):
        immutable.check_fields(before, after, named("1.34"))
