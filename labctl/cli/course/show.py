"""`labctl show`"""

from labctl.cli.options import ExerciseId, InventoryFile, KubeVersion, Output, OutputFormat, course_of
from labctl.report.console import console
from labctl.report.course.catalog import show_lesson
from labctl.report.stdout import print_json


def command(
    exercise_id: ExerciseId,
    inventory: InventoryFile = None,
    kube_version: KubeVersion = None,
    output: Output = OutputFormat.text,
) -> None:
    exercise = course_of(inventory)[1].lesson(exercise_id)
    if output is OutputFormat.text:
        show_lesson(console(), exercise)
    else:
        fields = {name: getattr(exercise, name) for name in ("id", "title", "part", "claim", "topology", "lesson")}
        print_json(fields | {"path": str(exercise.path)})
