"""Extracts the answers to source-reading steps from the scheduler's Go source, each with its file and line."""

from pathlib import Path

from tree_sitter import Node

from labctl.common.errors import InputError
from labctl.course.records.record import Cited, Reading
from labctl.course.source.gosource import GoFile, below, field, text
from labctl.course.source.tree import PACKAGE, scoring_file


def read(source: Path, subject: str) -> Reading:
    """Return the facts about `subject` in a source tree. It is "sampling", "scoring" or the name of a filter plugin."""
    match subject:
        case "sampling":
            return _sampling(source)
        case "scoring":
            return _scoring(source)
        case _:
            return _filter_plugin(source, subject)


def _sampling(source: Path) -> Reading:
    file = GoFile(source, f"{PACKAGE}/schedule_one.go")
    function = file.declaration("numFeasibleNodesToFind")
    early = file.one(below(function, "if_statement"), "early return")
    differences = (node for node in below(function, "binary_expression") if field(node, "operator") == "-")
    adaptive = file.one(differences, "adaptive percentage")
    base, quotient = adaptive.named_children
    return {
        "function": file.cite(function, field(function, "name")),
        "early return": file.cite(early, field(early, "condition")),
        "node floor": file.literal(file.value_of("minFeasibleNodesToFind")),
        "percentage floor": file.literal(file.value_of("minFeasibleNodesPercentageToFind")),
        "adaptive percentage": file.cite(
            adaptive, f"{file.literal(base).value} - nodes/{file.literal(quotient.named_children[-1]).value}"
        ),
    }


def _filter_plugin(source: Path, name: str) -> Reading:
    file = _plugin_file(source, name)
    names = GoFile(source, f"{PACKAGE}/framework/plugins/names/names.go")
    registry = GoFile(source, f"{PACKAGE}/framework/plugins/registry.go")
    entries = (node for node in below(registry.root, "keyed_element") if text(node).startswith(f"{name.lower()}.Name"))
    # Go checks `var _ Interface = &Type{}` when it compiles, which is how a plugin declares what it implements.
    assertions = [node for node in below(file.root, "var_spec") if field(node, "name") == "_"]
    interfaces = ", ".join(field(node, "type").rpartition(".")[2] for node in assertions)
    refusal = _refusal(file)
    code, reason = refusal.named_children[:2]
    return {
        "name": names.literal(names.value_of(text(file.value_of("Name")).rpartition(".")[2])),
        "registered": registry.cite(registry.one(entries, f"entry for {name}")),
        "interfaces": file.cite(file.one(iter(assertions), "interface assertion"), interfaces),
        "refuses if": _condition(file, refusal),
        "code": file.cite(code, text(code).rpartition(".")[2]),
        "string": file.literal(reason),
        **_unused_reason(file),
        "length": Cited(f"{file.lines} lines", f"{file.path}:{file.lines}"),
    }


def _scoring(source: Path) -> Reading:
    file = GoFile(source, scoring_file(source))
    interface = file.declaration("ScorePlugin")
    method = file.one(below(interface, "method_elem"), "method of ScorePlugin")
    return {
        "interface": file.cite(interface, field(interface, "name")),
        "method": file.cite(method, field(method, "name")),
    }


def _plugin_file(source: Path, name: str) -> GoFile:
    package = source / PACKAGE
    for path in sorted(package.glob(f"framework/plugins/{name.lower()}/*.go")):
        file = GoFile(source, path.relative_to(source).as_posix())
        if any(field(node, "name") == name for node in below(file.root, "type_spec")):
            return file
    raise InputError(f"no file under {package}/framework/plugins/{name.lower()} declares the type {name}")


def _refusal(file: GoFile) -> Node:
    """Return the arguments of the last NewStatus call in Filter. Earlier calls only handle a missing node."""
    calls = [
        c for c in below(file.declaration("Filter"), "call_expression") if field(c, "function").endswith("NewStatus")
    ]
    return file.one(reversed(calls), "refusal in Filter").named_children[-1]


def _condition(file: GoFile, refusal: Node) -> Cited:
    """Return the condition under which Filter rejects a node.

    It joins the condition of each `if` around the rejection with the negation of each earlier `if` that returns nil.
    """
    tests, conditions = [], []
    for test in below(file.declaration("Filter"), "if_statement"):
        condition = field(test, "condition")
        if test.start_byte < refusal.start_byte < test.end_byte:
            conditions.append(f"({condition})" if "||" in condition else condition)
        elif test.end_byte < refusal.start_byte and field(test, "consequence").endswith("return nil }"):
            conditions.append(
                condition[1:] if condition.startswith("!") and " " not in condition else f"!({condition})"
            )
        else:
            continue
        tests.append(test)
    return file.cite(file.one(iter(tests), "condition in Filter"), " && ".join(conditions))


def _unused_reason(file: GoFile) -> Reading:
    """Return the file's first ErrReason constant, if Filter uses none of those constants."""
    used = {text(node) for node in below(file.declaration("Filter"), "identifier")}
    constants = [node for node in below(file.root, "const_spec") if field(node, "name").startswith("ErrReason")]
    names = [field(node, "name") for node in constants]
    return {"unused constant": file.literal(file.value_of(names[0]))} if names and used.isdisjoint(names) else {}
