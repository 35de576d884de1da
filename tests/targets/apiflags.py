"""Records the flags of real kube-apiservers, and their releases' feature gates.

    python -m tests.targets.apiflags [DIR]...

With no folder of programs it asks every release that can be installed. What is recorded of other releases stays.
"""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

from labctl.kube.component.descriptor import APISERVER, SCHEDULER
from labctl.kube.versions import gate_table, gates
from labctl.kube.versions.releases import INSTALLABLE, RELEASES
from labctl.targets.local import binaries
from labctl.targets.local.control_plane import ControlPlane
from labctl.targets.sim import apiflags

HEADER = "# Name, type, first minor, last minor. Written by: python -m tests.targets.apiflags\n"
TYPES = {"": "bool", "duration": "duration", "int": "int", "int32": "int", "int64": "int"}


def output(*command):
    done = subprocess.run(command, capture_output=True, text=True, env={})
    return done.stdout + done.stderr


def observe(plane):
    """The help leaves out deprecated flags, which the log has, and stable gates, which the metrics have."""
    text = output(plane.programs() / APISERVER, "--help")
    with plane:
        logged = re.findall(r"\] FLAG: (--[\w-]+)=", plane.log(APISERVER))
        metrics = plane.ask(APISERVER, "/metrics").decode()
    helped = re.findall(r"(?m)^ {2,6}(?:-\w, )?(--[\w-]+)(?: (\S+))?", text)
    flags = dict.fromkeys(logged, "text") | {name: TYPES.get(kind, "text") for name, kind in helped}
    measured = re.findall(r'kubernetes_feature_enabled\{name="(\w+)".*\} (\d)', metrics)
    earlier = {gate: each.stage in gates.ON_BY_DEFAULT for gate, each in gates.recorded(plane.release.minor).items()}
    # 1.25 has no such metric, so its stable gates are those of its source, and are only confirmed here.
    return flags, observe_gates(plane, {gate: on == "1" for gate, on in measured} or earlier)


def observe_gates(plane, defaults):
    def refusal(values):
        given = ",".join(f"{gate}={on}" for gate, on in values.items())
        return output(plane.programs() / SCHEDULER, f"--feature-gates={given}", "--config=/no/such/file")

    stages = {gate: "stable" if on else "stable-off" for gate, on in defaults.items()}
    helped = output(plane.programs() / SCHEDULER, "--help")
    for gate, stage, on in re.findall(r"(\w+)=true\|false \((ALPHA|BETA) - default=(\w+)", helped):
        stages[gate] = "alpha" if stage == "ALPHA" else "beta" if on == "true" else "beta-off"
    flipped = {gate: stage != "stable" for gate, stage in stages.items() if stage.startswith("stable")}
    while found := re.findall(r"cannot set feature gate (\w+)|unrecognized feature gate: (\w+)", refusal(flipped)):
        for locked, unknown in set(found):
            stages[locked or unknown] = stages[locked].replace("stable", "locked") if locked else "absent"
            del flipped[locked or unknown]
    rows = {
        gate: [stage] for gate, stage in stages.items() if stage != "absent" and gate not in ("AllAlpha", "AllBeta")
    }
    free = {gate: True for gate, [stage] in sorted(rows.items()) if not stage.startswith("locked")}
    for need in free if plane.release.minor >= 35 else ():
        for gate in set(
            re.findall(rf"(\w+) is enabled, but depends on [^\[]*\[[^]]*\b{need}\b", refusal(free | {need: False}))
        ):
            rows[gate].append(need)
    return {gate: ":".join(row) for gate, row in rows.items()}


def write_flags(by_minor):
    rows = {}
    for minor, flags in by_minor.items():
        for name, kind in flags.items():
            rows.setdefault((name, kind), []).append(minor)
    lines = (f"{name} {kind} {minors[0]} {minors[-1]}\n" for (name, kind), minors in sorted(rows.items()))
    apiflags.TABLE.write_text(HEADER + "".join(lines))


def write_gates(by_minor):
    lines, module = [], Path(gate_table.__file__)
    for gate in sorted(set().union(*by_minor.values())):
        states = [(minor, found.get(gate, "absent")) for minor, found in by_minor.items()]
        changes = [
            f"{m}:{now}" for (m, now), (_, was) in zip(states, [(0, "absent"), *states], strict=False) if now != was
        ]
        lines.append(f"{gate} {' '.join(changes)}\n")
    module.write_text(module.read_text().replace(gate_table.ROWS, "".join(lines)))


def main(folders):
    flags = {release.minor: apiflags.known(release) for release in RELEASES.values()}
    stages = {m: {gate: ":".join([g.stage, *g.needs]) for gate, g in gates.recorded(m).items()} for m in flags}
    owns = [binaries.own(Path(folder)) for folder in folders]
    for release, own in [(own.release, own) for own in owns] or [(each, None) for each in INSTALLABLE.values()]:
        with tempfile.TemporaryDirectory() as folder:
            flags[release.minor], stages[release.minor] = observe(ControlPlane(Path(folder), release, ["--v=1"], own))
    write_flags(flags)
    write_gates(stages)


if __name__ == "__main__":
    main(sys.argv[1:])
