import json

from labctl.course.catalog import PARTS
from tests.course.world import CATALOG


def test_every_shipped_exercise_is_in_a_part_and_the_parts_are_in_order():
    parts = [PARTS.index(lesson.part) for lesson in CATALOG.lessons()[0]]
    assert parts == sorted(parts)


def test_a_users_exercises_take_their_places(cli, exercise):
    exercise("100")
    exercise("101", more="PART = 'week 2'")
    exercise("102", more="PART = 'week 2'\nPOSITION = 1")
    exercise("103", more="PART = 'first steps'\nPOSITION = 0.5")
    exercise("104", more="PART = 'filters'\nPOSITION = 'last'")
    listed = json.loads(cli("list", "-o", "json").stdout)
    assert (listed["order"][0], listed["order"][-3:]) == ("103", ["102", "101", "100"])
    assert "POSITION must be a plain number" in listed["broken"]["104"]
    shown = cli("list").stdout
    assert shown.index("FIRST STEPS") < shown.index("103") < shown.index("WEEK 2") < shown.index("OTHER EXERCISES")
    assert "103 asks no questions" in cli("learn").stdout
