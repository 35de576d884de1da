import pytest

import labctl
from labctl.common.errors import InputError, NotModelled
from labctl.kube.devices import cel
from labctl.kube.devices.types import Device
from labctl.kube.objects.fields import convert
from tests.devices.objects import DRIVER, MINE, claim, device, request
from tests.scheduler.build import node

MEMORY = f'device.capacity["{DRIVER}"].memory'


def result(expression):
    return cel.SelectorProgram(expression).matches(DRIVER, convert(device(1), Device))


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        (f'{MEMORY} == quantity("40960Mi")', True),
        (f'{MEMORY}.sub(1).isLessThan(quantity("40Gi"))', True),
        (f"{MEMORY}.asInteger() == 40", False),
        (f'{MINE}.driverVersion.isGreaterThan(semver("1.9.0"))', True),
        (f'{MINE}.driverVersion == semver("v1.010", true)', True),
        ('semver("1.0.0-rc.10").compareTo(semver("1.0.0-rc.9")) == 1 && !isSemver("1.0")', True),
        ('semver("1.0.0-rc.1").isLessThan(semver("1.0.0+build"))', True),
        ('has(device.attributes["other.test"].model)', False),
        ('"other.test" in device.attributes && device.attributes["other.test"].model == "a"', False),
        ("device.attributes[device.driver].index == 1", True),
        ('device.attributes["other.test"].model == "a"', "no such key: model"),
        (f"{MINE}.absent || true", True),
        (f"{MINE}.model > 1", "no such overload"),
        ("true // it's not device.model", True),
        (f'string({MINE}.index) == "1" && {MINE}.driverVersion.major() == 1', True),
    ],
)
def test_a_selector_on_a_device(expression, expected):
    assert result(expression) == expected


@pytest.mark.parametrize(
    "expression",
    [
        "sets.contains([1], [1])",
        "1 < 1.5",
        "[1].all(index, value, value > 0)",
        f'{MINE}.driverVersion == "1.10.0"',
        f'string({MINE}.driverVersion) == "1.10.0"',
        f"size({MINE}.driverVersion) > 1",
        f"{MINE}.driverVersion >= {MINE}.driverVersion",
        "has(device.attributes.model)",
        "(" * 40 + "1" + " + 1)" * 40 + " > 0",
        'cel.bind(d, device, d.driver == "a")',
        "".join(f"{list(range(30))}.all(x{depth}, " for depth in range(4)) + "true))))",
        'cel.bind(a, "x", ' + "cel.bind(a, a + a, " * 25 + 'a == ""' + ")" * 26,
    ],
)
def test_what_labctl_cannot_evaluate_is_not_modelled(expression):
    with pytest.raises(NotModelled):
        result(expression)


@pytest.mark.parametrize(
    ("expression", "words"),
    [
        ("device.driver ==", "line 1, column 17"),
        ('device.attribute["a"].b', "character 8: undefined field 'attribute'.*attributes"),
        (f'{MEMORY} > quantity("1Gi")', "no matching overload"),
        ("device.driver", "must evaluate to bool"),
        ("true" + " " * cel.LONGEST_EXPRESSION, "more than 10240 bytes"),
    ],
)
def test_a_bad_selector_is_refused_with_its_object_and_position(expression, words):
    place = r"ResourceClaim default/c: spec.devices.requests\[0\].exactly.selectors\[0\].cel.expression: .*"
    with pytest.raises(InputError, match=place + words):
        labctl.simulate(node("n"), claim("c", request(expression)))
