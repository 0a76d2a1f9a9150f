"""Renders a report as JUnit XML, with one test case for each threshold."""

import re
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from webmcp_runtime.load.report.model import Report
from webmcp_runtime.load.report.tables import format_headline, list_warnings

_INVALID_XML_CHARACTER = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def render_junit(report: Report) -> bytes:
    cases = [("a call succeeds", report.ok > 0, f"{report.ok:,} of {report.calls:,} calls succeeded")]
    cases += [(outcome.threshold, outcome.passed, outcome.found) for outcome in report.thresholds]
    if report.interrupted:
        cases.append(("the run finishes", False, "the run was stopped early"))
    failures = sum(not has_passed for _, has_passed, _ in cases)
    totals = {"tests": str(len(cases)), "failures": str(failures), "errors": "0", "time": str(report.seconds)}
    root = Element("testsuites", totals)
    suite = SubElement(root, "testsuite", totals, name=f"load {report.url}")
    for name, has_passed, detail in cases:
        case = SubElement(suite, "testcase", name=name, classname="load")
        if not has_passed:
            SubElement(case, "failure", message=f"{name}: {detail}")
        SubElement(case, "system-out").text = detail
    SubElement(suite, "system-out").text = "\n".join([format_headline(report), *list_warnings(report)])
    indent(root)
    xml = _INVALID_XML_CHARACTER.sub("\ufffd", tostring(root, "unicode"))
    return f'<?xml version="1.0" encoding="utf-8"?>\n{xml}\n'.encode(errors="replace")
