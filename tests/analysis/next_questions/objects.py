"""Objects and recorded changes for the tests of --rolling, --save and --spare."""

import os
from pathlib import Path

from labctl.conform.changes import cases

TERM = {"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"app": "web"}}}
APART = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [TERM]}}


def stored(obj):
    return obj | {"metadata": obj["metadata"] | {"uid": f"uid-{obj['metadata']['name']}"}}


def budget(app, **limit):
    spec = {"selector": {"matchLabels": {"app": app}}, **limit}
    return {"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": app}, "spec": spec}


def recorded(step):
    """Return some of the recorded changes, each with its real cluster. LABCTL_ALL_CHANGES=1 asks for all of them."""
    found = cases.read(Path(__file__).parents[2] / "conform/changes/recordings/1.34.jsonl.gz")
    return found if os.environ.get("LABCTL_ALL_CHANGES") else found[::step]
