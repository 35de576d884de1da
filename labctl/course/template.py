"""`labctl new`: writes a small working exercise for the user to edit."""

import os
import re
from pathlib import Path

from labctl.common.errors import InputError
from labctl.common.paths import shipped
from labctl.common.writing import OutputKind
from labctl.course.catalog import Catalog


def write(catalog: Catalog, exercise_id: str) -> Path:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9-]{0,39}", exercise_id):
        raise InputError(f'"{exercise_id}" cannot be an id: use up to 40 letters, digits and dashes')
    if exercise_id in catalog.ids:
        raise InputError(f"Exercise {exercise_id} already exists. Choose another id.")
    path = catalog.folder / "exercises" / f"{exercise_id}.py"
    if os.path.lexists(path):
        raise InputError(f"{path} already exists, and is not an exercise. Choose another id.")
    OutputKind("an exercise", lambda _: False).write(path, (shipped("exercises") / "_template.py").read_bytes())
    return path
