"""`lab.read`: the steps that read the scheduler's source. Without --source, the simulator supplies the answers."""

import sys
from pathlib import Path
from shlex import join

from labctl.common.errors import InputError
from labctl.course.narrator import Narrator
from labctl.course.records.record import Cited, Reading, Record
from labctl.course.source import tree
from labctl.kube.versions.releases import Release
from labctl.scheduler.cycle import sampling


def root_of(source: Path) -> Path:
    """Return the folder that holds pkg/scheduler: a Kubernetes checkout, or a copy that another project vendors."""
    for root in (source, source / "vendor/k8s.io/kubernetes"):
        if (root / tree.PACKAGE).is_dir():
            return root
    raise InputError(f"--source {source} does not hold Kubernetes' {tree.PACKAGE}")


class Reader:
    """Reads facts about the scheduler, and stores them in the run record's `readings`."""

    def __init__(self, record: Record, source: Path | None, release: Release, narrator: Narrator) -> None:
        self._record, self._source, self._release, self._narrator = record, source, release, narrator

    def sampling(self) -> None:
        """Read how many feasible nodes the scheduler looks for. The result is stored as "sampling"."""
        facts = {
            "node floor": str(sampling.FEWEST_NODES),
            "percentage floor": str(sampling.LOWEST_PERCENTAGE),
            "adaptive percentage": f"{sampling.ADAPTIVE_BASE} - nodes/{sampling.NODES_PER_POINT}",
        }
        prose = {"early return": f"all of them, below {sampling.FEWEST_NODES} nodes"}
        self._read("sampling", "numFeasibleNodesToFind", "schedule_one.go", facts, prose)

    def filter_plugin(self, name: str) -> None:
        """Read NodeName, NodeUnschedulable or TaintToleration. The result is stored under the plugin's name."""
        from labctl.scheduler.framework.interface import METHODS, points_of
        from labctl.scheduler.plugins import PLUGINS

        plugin = PLUGINS[name]
        interfaces = [_interface(point) for point in METHODS if point in points_of(plugin)] + ["EnqueueExtensions"]
        answers = vars(plugin)
        facts = {"name": name, "interfaces": ", ".join(interfaces), "code": str(answers["code"])}
        prose = {"refuses if": str(sys.modules[plugin.__module__].__doc__)}
        if "named_reason" in answers:
            # This string changes even between patch releases, so it is not compared with the source.
            named = answers["named_reason"].format(key="%s", value="%s")
            prose["string"] = named if self._release.names_the_taint else answers["reason"]
            facts["unused constant"] = answers["unused_reason"]
        else:
            facts["string"] = answers["reason"]
        self._read(name, name, f"framework/plugins/{name.lower()}", facts, prose)

    def scoring(self) -> None:
        """Read the interface that a score plugin implements. The result is stored as "scoring"."""
        self._read(
            "scoring",
            "ScorePlugin",
            "framework/interface.go",
            {"interface": _interface("score"), "method": "Score"},
            {},
        )

    def _read(self, label: str, subject: str, where: str, facts: dict[str, str], prose: dict[str, str]) -> None:
        """Store a reading under `label`, from the source tree if there is one, or else from the simulator.

        `facts` are the simulator's answers that the source must agree with. `prose` holds its answers that are not
        compared.
        """
        place = (self._source or Path("kubernetes")) / tree.PACKAGE / where
        self._narrator.step(f"Read {subject}", lambda: join(["grep", "-rn", subject, str(place)]))
        if not self._source:
            self._narrator.note_once(
                "The facts follow with the results. They come from labctl's simulator, unless you give --source a "
                "Kubernetes checkout."
            )
        reading: Reading = {what: Cited(value) for what, value in (facts | prose).items()}
        if self._source:
            from labctl.course.source import citations

            if not self._record.readings:
                self._record.source = tree.release_of(self._source)
                self._narrator.note(f"Note that {self._record.both_releases}.")
            reading = citations.read(self._source, label)
            for what, value in facts.items():
                reading.setdefault(what, Cited("not found")).modelled = value
        self._record.readings[label] = reading


def _interface(point: str) -> str:
    return f"{point[0].upper()}{point[1:]}Plugin"
