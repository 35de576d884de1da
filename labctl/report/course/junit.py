"""Results as JUnit XML: a suite for each exercise, and a case for each check."""

from collections.abc import Sequence
from xml.etree import ElementTree as ET

from labctl.course.records.checks import Check, Result
from labctl.report.markup import xml_bytes


def as_junit(results: Sequence[Result]) -> bytes:
    root = ET.Element("testsuites", name="labctl")
    for result in results:
        checks = result.checks or [Check(result.title, "skip", "", "", result.reason)]
        statuses = [check.status for check in checks]
        suite = ET.SubElement(root, "testsuite", name=f"{result.id} {result.title}", tests=str(len(checks)), errors="0")
        suite.attrib |= {"failures": str(statuses.count("fail")), "skipped": str(statuses.count("skip"))}
        for check in checks:
            case = ET.SubElement(suite, "testcase", classname=f"{result.target}.{result.id}", name=check.name)
            if check.status == "skip":
                ET.SubElement(case, "skipped", message=check.reason or "")
            elif check.status == "fail":
                ET.SubElement(
                    case, "failure", message=f"expected {check.expected}, got {check.actual}"
                ).text = check.diff
    return xml_bytes(root)
