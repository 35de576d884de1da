"""The result of `simulate --check` as JUnit XML, with a test case for each changed workload and each other problem."""

from xml.etree import ElementTree as ET

from labctl.analysis.simulate.simulation import Simulation
from labctl.report.markup import xml_bytes


def as_junit(result: Simulation) -> bytes:
    """Return the XML. An ignored problem is a skipped test case, and any other is a failure typed by its severity."""
    findings = {each.subject: each for each in result.findings}
    subjects = dict.fromkeys((*result.changed, *findings)) or {"nothing is left worse off": None}
    skipped = sum(each.ignored for each in findings.values())
    numbers = {"tests": len(subjects), "failures": len(findings) - skipped, "errors": 0, "skipped": skipped, "time": 0}
    counts = {name: str(number) for name, number in numbers.items()}
    root = ET.Element("testsuites", counts, name="labctl")
    suite = ET.SubElement(root, "testsuite", counts, name=f"simulate, Kubernetes {result.kube_version}")
    for subject in subjects:
        case = ET.SubElement(suite, "testcase", classname="simulate", name=subject, time="0")
        if (finding := findings.get(subject)) and finding.ignored:
            ET.SubElement(case, "skipped", message=f"ignored: {finding.cause}")
        elif finding:
            ET.SubElement(case, "failure", message=finding.cause, type=finding.severity).text = finding.cause
    return xml_bytes(root)
