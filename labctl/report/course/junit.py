"""Exercise results as JUnit XML, with a test suite for each exercise and a test case for each check."""

from collections.abc import Sequence
from xml.etree import ElementTree as ET

from labctl.course.records.checks import Check
from labctl.course.runner.conclusion import Conclusion
from labctl.report.markup import xml_bytes


def as_junit(conclusions: Sequence[Conclusion]) -> bytes:
    root = ET.Element("testsuites", name="labctl")
    for conclusion in conclusions:
        _add_suite(root, conclusion)
    _count(root, sum(conclusion.seconds for conclusion in conclusions))
    return xml_bytes(root)


def _add_suite(root: ET.Element, conclusion: Conclusion) -> None:
    """Add one exercise's suite. Its time is divided evenly among its checks, because JUnit viewers add up the cases."""
    result, seconds, error_code = conclusion
    checks = result.checks or [Check(result.title, "skip", "", "", result.reason)]
    suite = ET.SubElement(root, "testsuite", name=f"{result.id} {result.title}")
    for check in checks:
        case = ET.SubElement(suite, "testcase", classname=f"{result.target}.{result.id}", name=check.name)
        case.set("time", f"{seconds / len(checks):.6f}")
        if error_code:
            _add_outcome(case, "error", result.reason)
        elif check.status == "skip":
            _add_outcome(case, "skipped", check.reason)
        elif check.status == "fail":
            _add_outcome(case, "failure", f"expected {check.expected}, got {check.actual}", check.diff)
    _count(suite, seconds)
    suite.set("skipped", str(len(suite.findall("testcase/skipped"))))


def _add_outcome(case: ET.Element, tag: str, message: str | None, details: str | None = None) -> None:
    """Add a failure, error or skip. The text repeats the message, because GitLab shows only the text."""
    ET.SubElement(case, tag, message=message or "").text = "\n\n".join(filter(None, [message, details]))


def _count(element: ET.Element, seconds: float) -> None:
    for name, tag in (("tests", "testcase"), ("failures", "failure"), ("errors", "error")):
        element.set(name, str(len(element.findall(f".//{tag}"))))
    element.set("time", f"{seconds:.3f}")
