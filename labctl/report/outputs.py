"""The kinds of report that labctl writes to files, each with the way to recognise an earlier one."""

from labctl.common.writing import OutputKind, starts_with

JUNIT = OutputKind("a JUnit report", starts_with(rb'<testsuites [^>]*\bname="labctl"'))
PAGE = OutputKind(
    "an HTML page",
    starts_with(rb"<!doctype html>.*Content-Security-Policy.*<title>labctl (simulate|compare)</title>"),
)
CHART = OutputKind(
    "a chart", starts_with(rb'<svg [^>]* width="760" font-family="sans-serif" font-size="13" role="img">')
)
