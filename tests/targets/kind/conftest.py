import json
import os
import shutil
import sys

import pytest

# Answers as a container engine's client does. Its `exec` runs the command on this machine.
ENGINE = """#!/bin/sh
here=${0%/*}
echo "$1" >>"$here/calls"
[ "$1" != -v ] || exec cat "$0.banner"
[ ! -s "$here/error" ] || { cat "$here/error" >&2; exit 1; }
case $1 in
  ps) cat "$here/ps.${5#label=io.x-k8s.kind.cluster}" 2>/dev/null; true;;
  container) shift 2; printf [; for id; do printf %s "$comma"; cat "$here/$id.json"; comma=,; done; echo ];;
  info) cat "$here/info";;
  exec) grep -q running "$here/$3.json" || { echo "container is not running" >&2; exit 1; }; shift 3; exec "$@";;
esac
"""
TOOLS = ("base64", "bash", "cat", "grep", "sh", "sleep", "timeout")


class Machine:
    """A PATH on which the only container engines, and the only kind, are those that a test installs."""

    def __init__(self, folder):
        self.folder = folder
        folder.mkdir()
        for tool in TOOLS:
            (folder / tool).symlink_to(shutil.which(tool))
        self.write("info", json.dumps({"NCPU": 4, "MemTotal": 8 << 30}))

    def write(self, name, text):
        (self.folder / name).write_text(text)
        (self.folder / name).chmod(0o755)

    def install(self, program, banner):
        self.write(program, ENGINE)
        self.write(f"{program}.banner", banner)

    def node(self, cluster, role="control-plane", state="running"):
        name = f"{cluster}-{role}"
        labels = {"io.x-k8s.kind.cluster": cluster, "io.x-k8s.kind.role": role}
        if not (self.folder / f"{name}.json").exists():
            for listing in ("ps.", f"ps.={cluster}"):
                with (self.folder / listing).open("a") as ids:
                    print(name, file=ids)
        self.write(
            f"{name}.json", json.dumps({"Name": f"/{name}", "Config": {"Labels": labels}, "State": {"Status": state}})
        )

    def calls(self):
        return (self.folder / "calls").read_text().split()


@pytest.fixture
def machine(tmp_path, monkeypatch):
    if sys.platform != "linux":
        pytest.skip("needs Linux to play the node")
    made = Machine(tmp_path / "bin")
    monkeypatch.setenv("PATH", str(made.folder))
    for name in [name for name in os.environ if name.startswith(("KIND_", "LABCTL_KIND_"))]:
        monkeypatch.delenv(name)
    return made


@pytest.fixture
def docker(machine):
    machine.install("docker", "Docker version 27.0.1, build 7fafd33")
    return machine
