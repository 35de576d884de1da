from labctl.course.learning.questions import Answer, Question
from labctl.course.learning.worksheets import Worksheet
from labctl.course.records.record import Record


def worksheet(exercise_id, *given, seed=0, n=1):
    """Each question's answer is 2, and the record passes if `n` is 1."""
    record = Record(exercise_id, "sim", "1.34.3", "1.34", "2026-01-01T00:00:00", status="pass", facts={"n": n})
    questions = [Question(f"topic {i}", "How many?", "count", ["2"], why="1 + 1") for i in range(len(given))]
    return Worksheet(record, seed, list(map(Answer, questions, given)))
