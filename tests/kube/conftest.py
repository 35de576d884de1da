"""A real API server for the differential tests of validation and admission."""

import itertools

import pytest

from labctl.common.errors import ApiError
from labctl.kube.versions import releases
from tests.targets.conftest import RELEASES
from tests.targets.helpers import obj

_numbers = itertools.count()


class RealServer:
    def __init__(self, target):
        self.target, self.api, self.release = target, target.api, target.release.name

    def namespace(self, labels=None):
        return self.api.create(obj("Namespace", f"test-{next(_numbers)}", labels=labels))

    def refusal(self, method, path, body):
        """Send a dry-run request. Return the server's message if it refuses, and otherwise None."""
        try:
            self.api.request(method, f"{path}?dryRun=All", body)
        except ApiError as error:
            return str(error)
        return None


@pytest.fixture(scope="module", params=[pytest.param(name, marks=pytest.mark.binaries) for name in RELEASES])
def real(request, tmp_path_factory):
    from labctl.targets.local.cluster import LocalCluster
    from labctl.targets.local.target import open_local

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LABCTL_STATE_DIR", str(tmp_path_factory.mktemp("state")))
        cluster = LocalCluster(releases.named(request.param))
        request.addfinalizer(cluster.down)
        target = open_local(cluster)
    yield RealServer(target)
    target.close()
