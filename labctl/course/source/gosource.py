"""Parses Go files of the Kubernetes scheduler, so that a fact taken from one can cite its line."""

from collections.abc import Iterator
from pathlib import Path

import tree_sitter_go
from tree_sitter import Language, Node, Parser

from labctl.common.errors import InputError
from labctl.course.records.record import Cited


def text(node: Node) -> str:
    """Return a syntax node's source text, with white space collapsed."""
    return " ".join((node.text or b"").decode(errors="replace").split())


def field(node: Node, name: str) -> str:
    child = node.child_by_field_name(name)
    return text(child) if child else ""


def below(node: Node, *types: str) -> Iterator[Node]:
    """Yield the descendants of a syntax node that have one of these types."""
    for child in node.named_children:
        if child.type in types:
            yield child
        yield from below(child, *types)


class GoFile:
    """One parsed Go file. `path` is relative to the source tree."""

    def __init__(self, source: Path, path: str) -> None:
        self.path = path
        try:
            data = (source / self.path).read_bytes()
        except OSError as error:
            raise InputError(f"cannot read {error.filename}: {error.strerror}") from error
        self.lines = len(data.splitlines())
        self.root = Parser(Language(tree_sitter_go.language())).parse(data).root_node

    def cite(self, node: Node, value: str | None = None) -> Cited:
        return Cited(text(node) if value is None else value, f"{self.path}:{node.start_point.row + 1}")

    def one(self, nodes: Iterator[Node], what: str) -> Node:
        """Return the first of `nodes`. If there is none, raise an error that says that the file has no `what`."""
        if found := next(nodes, None):
            return found
        raise InputError(f"{self.path} has no {what}: is this the source of a release that labctl knows?")

    def declaration(self, name: str) -> Node:
        """Return the declaration of the function, method or type with this name."""
        declared = below(self.root, "function_declaration", "method_declaration", "type_spec")
        return self.one((node for node in declared if field(node, "name") == name), name)

    def literal(self, expression: Node) -> Cited:
        """Follow names, conversions and fmt.Sprintf to the number or string behind them."""
        if expression.type.endswith("_literal"):
            return self.cite(expression, text(expression).strip('"`'))
        if expression.type == "identifier":
            return self.literal(self.value_of(text(expression)))
        arguments = self.one(below(expression, "argument_list"), f"literal behind {text(expression)}")
        return self.literal(self.one(iter(arguments.named_children), f"argument in {text(expression)}"))

    def value_of(self, name: str) -> Node:
        """Return the expression assigned to the constant or variable with this name."""
        definitions = below(self.root, "const_spec", "var_spec", "short_var_declaration")
        named = (node for node in definitions if name in (field(node, "name"), field(node, "left")))
        return self.one(named, f"definition of {name}").named_children[-1].named_children[0]
