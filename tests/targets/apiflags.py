"""Records which flags and feature gates each real kube-apiserver knows: python -m tests.targets.apiflags"""

import re
import subprocess
import tempfile
from pathlib import Path

from labctl.kube.versions.releases import RELEASES
from labctl.targets.local import binaries
from labctl.targets.local.plane import APISERVER, ControlPlane
from labctl.targets.sim.apiflags import TABLE

HEADER = "# Name, type, first minor, last minor. Written by: python -m tests.targets.apiflags\n"
TYPES = {"": "bool", "duration": "duration", "int": "int", "int32": "int", "int64": "int"}


def observe(release, folder):
    """The help leaves out deprecated flags, which the log has, and stable gates, which the metrics have."""
    binary = binaries.ensure(release) / APISERVER
    text = subprocess.run([binary, "--help"], capture_output=True, text=True, check=True).stdout
    with ControlPlane(folder, release, ["--v=1"]) as plane:
        logged = re.findall(r"\] FLAG: (--[\w-]+)=", plane.log(APISERVER))
        measured = re.findall(r'kubernetes_feature_enabled\{name="(\w+)"', plane.ask(APISERVER, "/metrics").decode())
    helped = re.findall(r"(?m)^ {2,6}(?:-\w, )?(--[\w-]+)(?: (\S+))?", text)
    gates = measured + re.findall(r"(\w+)=true\|false \(", text)
    typed = {name: TYPES.get(kind, "text") for name, kind in helped}
    return dict.fromkeys(logged, "text") | typed | dict.fromkeys(gates, "gate")


def main():
    rows = {}
    for release in RELEASES.values():
        with tempfile.TemporaryDirectory() as folder:
            for name, kind in observe(release, Path(folder)).items():
                rows.setdefault((name, kind), []).append(release.minor)
    lines = (f"{name} {kind} {minors[0]} {minors[-1]}\n" for (name, kind), minors in sorted(rows.items()))
    TABLE.write_text(HEADER + "".join(lines))


if __name__ == "__main__":
    main()
