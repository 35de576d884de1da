"""The result of `simulate --check` as JUnit XML, with a test case for each changed workload and each other problem."""

from xml.etree import ElementTree as ET

from labctl.analysis.simulate.simulation import Simulation
from labctl.report.markup import xml_bytes


def as_junit(result: Simulation) -> bytes:
    subjects = dict.fromkeys((*result.changed, *result.problems)) or {"nothing is left worse off": None}
    counts = {"tests": str(len(subjects)), "failures": str(len(result.problems)), "errors": "0", "time": "0"}
    root = ET.Element("testsuites", counts, name="labctl")
    suite = ET.SubElement(root, "testsuite", counts, name=f"simulate, Kubernetes {result.kube_version}")
    for subject in subjects:
        case = ET.SubElement(suite, "testcase", classname="simulate", name=subject, time="0")
        if subject in result.problems:
            ET.SubElement(case, "failure", message=result.problems[subject]).text = result.problems[subject]
    return xml_bytes(root)
