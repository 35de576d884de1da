"""Compiles device selectors, and evaluates them on devices with the cel-expr-python library."""

import re
from collections import defaultdict
from functools import cache, lru_cache
from typing import Any

from labctl.common.errors import InputError, NotModelled, suggestion
from labctl.kube.devices.cel_functions import FUNCTIONS, quantity, semver
from labctl.kube.devices.types import Attribute, Device

LONGEST_EXPRESSION = 10 * 1024  # bytes, which is Kubernetes' limit
MOST_GROWTH = 10**6  # the most by which an expression may be able to multiply the size of a string or a list

_FIELDS = ("driver", "attributes", "capacity", "allowMultipleAllocations")
# The functions and namespaces that Kubernetes has in CEL, and that labctl lacks.
_LACKING = re.compile(
    r"undeclared reference to '(sets|lists|format|url|isURL|ip|isIP|cidr|isCIDR|find|findAll|isSorted|sum|min|max"
    r"|slice|flatten|distinct|reverse|sort|sortBy|first|last|includes|all|exists|existsOne|exists_one|transform\w+)'"
    r"|Expression (recursion) limit exceeded"
    r"|overload for '(indexOf|lastIndexOf)' applied to 'list"
    r"|overload for '_([<>]=?)_' applied to '\((?:u?int|double), (?:u?int|double)\)'"
)
_STRING = r"""(?:"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')"""
_NOT_CODE = rf"{_STRING}|//.*"
_DOMAIN_LOOKUP = re.compile(rf"{_NOT_CODE}|\bdevice\.(attributes|capacity)(?=\s*\[)")
# Uses of an attribute that are errors in Kubernetes if it is a version, but that work on the bytes which stand for one.
_ATTRIBUTE = r"""(\w+)(?:["']\])?\s*"""
_NOT_FOR_VERSIONS = (
    rf"""{_ATTRIBUTE}(?:==\s*(?:["'0-9]|true|false|quantity)|[<>]=?\s*device|\.size\()""",
    rf"\b(?:string|size|type|bytes)\([^()]*?\b{_ATTRIBUTE}\)",
)
_NOT_A_BOOL = {
    "INT": "int could not be converted to bool: unsupported type conversion from 'int' to bool",
    "STRING": "string could not be converted to bool: unsupported native conversion from string to 'bool'",
}


class SelectorProgram:
    """A compiled selector. Creating one raises InputError if it is invalid, and NotModelled if labctl cannot run it."""

    def __init__(self, expression: str) -> None:
        _check(expression)
        self._expression = expression
        # In Kubernetes, looking up an unknown domain gives an empty map, although `in` does not find that domain. So
        # lookups go to a second variable, which has an empty map for each string in the expression.
        self._domains: dict[str, Any] = {text[1:-1]: {} for text in re.findall(_STRING, expression)}
        looking_up = _DOMAIN_LOOKUP.sub(lambda found: f"device_{found[1]}" if found[1] else found[0], expression)
        self._program = _environment(checking=False).compile(looking_up)
        self._no_versions = {name for use in _NOT_FOR_VERSIONS for name in re.findall(rf"\b{use}", expression)}

    def matches(self, driver: str, device: Device) -> bool | str:
        """Return whether the device matches, or kube-scheduler's message if the expression fails on it."""
        for name, attribute in device.attributes.items():
            if attribute.version and name.rpartition("/")[2] in self._no_versions:
                raise _not_modelled(self._expression, f"uses the version {name} as a value of another type")
        attributes = _by_domain(driver, {name: _value(each) for name, each in device.attributes.items()})
        capacity = _by_domain(driver, {name: quantity(each.value) for name, each in device.capacity.items()})
        values = driver, attributes, capacity, device.allow_multiple_allocations
        data = {f"device.{name}": value for name, value in zip(_FIELDS, values, strict=True)}
        empty: dict[str, Any] = self._domains | {driver: {}}
        data |= {"device_attributes": empty | attributes, "device_capacity": empty | capacity}
        try:
            result = self._program.eval(data=data)
        except RuntimeError:
            raise _not_modelled(self._expression, "takes more steps than labctl allows") from None
        kind, value = result.type().name(), result.value()
        if kind == "BOOL":
            return bool(value)
        if kind in _NOT_A_BOOL:
            return f"CEL result of type {_NOT_A_BOOL[kind]}"
        if missing := re.fullmatch(r'NOT_FOUND: Key not found in map : "(\w+)"', str(value)):
            return f"no such key: {missing[1]}"
        if re.search(r"No matching overloads found : _[<>]=?_", str(value)):
            return "no such overload"
        raise _not_modelled(self._expression, f"fails on the device {device.name} with {value}")


@lru_cache(maxsize=1024)
def compiled(expression: str) -> SelectorProgram:
    return SelectorProgram(expression)


def reads(expression: str, field: str) -> bool:
    """Whether an expression reads this field of the device."""
    return f"device.{field}" in _code(expression)


def _code(expression: str) -> str:
    """Return an expression with spaces in place of its strings and comments."""
    return re.sub(_NOT_CODE, lambda found: " " * len(found[0]), expression)


def _check(expression: str) -> None:
    """Type-check an expression as the API server does."""
    if len(expression.encode()) > LONGEST_EXPRESSION:
        raise InputError(f"may not be more than {LONGEST_EXPRESSION} bytes")
    code = _code(expression)
    for found in re.finditer(r"(?<![\w.])device\.(\w+)", code):
        if found[1] not in _FIELDS:
            raise InputError(f"at character {found.end(0) - len(found[1]) + 1}: undefined field '{found[1]}'"
                             + suggestion(found[1], _FIELDS))  # fmt: skip
    if re.search(r"(?<![\w.])device\b(?!\.\w)|has\(\s*device\.\w+\s*\)", code):
        raise _not_modelled(expression, "uses `device` other than to read one of its fields")
    try:
        result = _environment(checking=True).compile(expression).return_type().name()
    except RuntimeError as error:
        if lacking := _LACKING.search(str(error)):
            raise _not_modelled(
                expression, f"uses {lacking[lacking.lastindex or 0]} in a way that labctl lacks"
            ) from None
        place = re.search(r"<input>:(-?\d+):(-?\d+): (.*)", str(error))
        problem = f"at line {place[1]}, column {place[2]}: {place[3]}" if place else str(error)
        raise InputError("compilation failed " + problem.removesuffix(" (in container '')")) from None
    if re.search(r"\bdevice\.(attributes|capacity)\.\??\w+\b(?!\s*\()", code):
        raise _not_modelled(expression, 'names a domain after a dot, and not as in device.attributes["DOMAIN"].NAME')
    if result not in ("BOOL", "DYN"):
        raise InputError(f"must evaluate to bool, not {result.lower()}")
    # The library limits the steps of loops, but not the size of values, which each variable can multiply.
    variables, rewrites = (len(re.findall(rf"\.\s*(?:{names})\s*\(", code)) for names in ("bind|map", "replace|join"))
    if (1 + code.count("+")) ** variables * max(len(expression), 64) ** max(rewrites - 1, 0) > MOST_GROWTH:
        raise _not_modelled(expression, "could build larger values than labctl allows")


def _not_modelled(expression: str, why: str) -> NotModelled:
    return NotModelled(f"the device selector `{' '.join(expression.split())[:100]}` {why}")


def _value(attribute: Attribute) -> object:
    if attribute.version is not None:
        return semver(attribute.version)
    return next((each for each in (attribute.integer, attribute.boolean) if each is not None), attribute.string)


def _by_domain(driver: str, values: dict[str, object]) -> dict[str, dict[str, object]]:
    """Group attributes or capacities by the domain in their names, which is the driver's name by default."""
    domains: dict[str, dict[str, object]] = defaultdict(dict)
    for name, value in values.items():
        domain, _, short_name = name.rpartition("/")
        domains[domain or driver][short_name] = value
    return dict(domains)


@cache
def _environment(*, checking: bool) -> Any:
    """Return the environment for type checks, where quantities and versions are types, or the one for evaluation."""
    try:
        from cel_expr_python import cel
        from cel_expr_python.ext import ext_bindings, ext_optional, ext_strings
    except ImportError:
        raise NotModelled("device selectors need the package cel-expr-python, which is not installed") from None
    kind = cel.Type
    types = {"string": kind.STRING, "bool": kind.BOOL, "int": kind.INT, "double": kind.DOUBLE}
    types |= {name: kind.AbstractType(name) if checking else kind.BYTES for name in ("quantity", "semver")}
    overloads: dict[str, dict[str, Any]] = defaultdict(dict)
    for signature, function in FUNCTIONS.items():
        name, *parameters, result = signature.split()
        taken = [types[each] for each in parameters]
        identity = "_".join([name.lstrip("."), *(each.name() for each in taken)])
        overloads[name.lstrip(".")][identity] = cel.Overload(identity, types[result], taken, name[0] == ".", function)
    variables = {"device.driver": kind.STRING, "device.allowMultipleAllocations": kind.BOOL}
    for field, value in (("attributes", kind.DYN), ("capacity", types["quantity"])):
        for separator in "." if checking else "._":
            variables[f"device{separator}{field}"] = kind.Map(kind.STRING, kind.Map(kind.STRING, value))
    return cel.NewEnv(
        variables=variables,
        extensions=[ext_bindings.ExtBindings(), ext_optional.ExtOptional(), ext_strings.ExtStrings()],
        functions=[cel.FunctionDecl(name, list(each.values())) for name, each in overloads.items()],
    )
