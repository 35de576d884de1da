"""The API as the rest of labctl relies on it, against a real kube-apiserver."""

import pytest
from urllib3.exceptions import ProtocolError

from labctl.common.errors import ApiError
from labctl.kube.objects.kinds import KINDS
from labctl.kube.versions.releases import named
from labctl.targets.local.control_plane import ControlPlane

pytestmark = pytest.mark.binaries


@pytest.mark.parametrize("release", ["1.25", "1.34"])
def test_an_object_s_life(tmp_path, release):
    with ControlPlane(tmp_path / "plane", named(release)) as plane:
        api = plane.api()
        assert api.version().startswith(release)
        served = [name for name, kind in KINDS.items() if plane.release.minor in kind.span]
        assert all(item["kind"] == kind for kind in served for item in api.list(kind))

        metadata = {"name": "p", "namespace": "default", "labels": {"a/b": "c"}}
        pod = {
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": metadata,
            "spec": {"containers": [{"name": "c", "image": "i"}]},
        }
        created = api.create(pod)
        assert [len(api.list("Pod", labels={"a/b": value})) for value in "cd"] == [1, 0]
        assert "Pod/p" in api.contents("default")

        api.bind("p", "default", {"kind": "Node", "name": "n"})
        api.patch("Pod", "p", "default", {"status": {"phase": "Running"}}, status=True)
        now = api.get("Pod", "p", "default")
        assert (now["spec"]["nodeName"], now["status"]["phase"]) == ("n", "Running")

        stale = {"metadata": {"resourceVersion": created["metadata"]["resourceVersion"]}}
        for conflict in (lambda: api.create(pod), lambda: api.patch("Pod", "p", "default", stale)):
            with pytest.raises(ApiError, match='pods "p"') as raised:
                conflict()
            assert raised.value.status == 409

        api.delete("Pod", "p", "default")
        api.delete("Pod", "never", "default")
        assert "Pod/p" not in api.contents("default")
        assert api.get("Pod", "never", "default") is None


def test_writes_whose_first_answer_is_lost_take_effect_once(tmp_path, monkeypatch):
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "p"}}
    pod["spec"] = {"containers": [{"name": "c", "image": "i"}]}

    with ControlPlane(tmp_path / "plane", named("1.34")) as plane:
        api, other = plane.api(), plane.api()
        exchange = api._exchange
        monkeypatch.setattr(api, "_survives_outages", True)

        outages = []

        def losing(method, *args, **options):
            response = exchange(method, *args, **options)
            if method == "GET" or not outages:
                return response
            outages.pop()()
            raise ProtocolError("Connection aborted.", ConnectionResetError())

        def lose_next_answer(meanwhile=lambda: None):
            outages.append(meanwhile)

        monkeypatch.setattr(api, "_exchange", losing)
        lose_next_answer()
        created = api.create(pod)["metadata"]
        lose_next_answer()
        with pytest.raises(ApiError, match="already exists"):
            api.create(pod)

        lose_next_answer()
        label = {"metadata": {"resourceVersion": other.get("Pod", "p")["metadata"]["resourceVersion"]}}
        label["metadata"]["labels"] = {"a": "b"}
        assert api.patch("Pod", "p", None, label)["metadata"]["labels"] == {"a": "b"}

        lose_next_answer()
        api.bind("p", "default", {"kind": "Node", "name": "n"}, uid=created["uid"])

        def replace():
            other.delete("Pod", "p")
            replacements.append(other.create(pod)["metadata"]["uid"])

        replacements = []
        for remove in (lambda: api.delete("Pod", "p"), lambda: api.evict("p", "default")):
            lose_next_answer(replace)
            remove()
            assert other.get("Pod", "p")["metadata"]["uid"] == replacements[-1]
