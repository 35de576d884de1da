"""Running an exercise's steps in order, and tearing down the active exercise."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime

from msgspec import Struct
from msgspec.structs import replace

from labctl.analysis.inputs import snapshot
from labctl.common.errors import InputError, LabError, NotModelled, NotOurs
from labctl.course import usercode
from labctl.course.api.lab import Lab
from labctl.course.catalog import Catalog, Exercise
from labctl.course.narrator import Narrator
from labctl.course.records.record import Record
from labctl.course.settings import RunSettings, Skip
from labctl.surgery import status
from labctl.surgery.session import Restored, Session, begin
from labctl.targets.base import Target, made_by_labctl
from labctl.targets.sim import SimTarget

DEFAULTS = RunSettings()
QUIET = Narrator()


class TornDown(Struct, frozen=True):
    """The exercise that a teardown removed, if any, and the files that it restored."""

    exercise: str | None
    restored: list[Restored]


def run(exercise: Exercise, target: Target, settings: RunSettings = DEFAULTS, narrator: Narrator = QUIET) -> Record:
    """Run an exercise's `do` and `observe` steps, and return the record, which is not yet checked or saved."""
    layout = settings.topology or exercise.topology
    nodes = settings.nodes_of(layout) if target.disposable else None
    record = new_record(exercise.id, target)
    record.topology = None if nodes is None else layout
    plugins = exercise.load_plugins(settings.folder, narrator)
    if plugins:
        if status.active_exercise(target):  # Tear it down on the real target, before switching to the copy.
            with _session(target, narrator) as session:
                _tear_down_earlier(session, target, settings, narrator)
        target = twin_of(target, settings.seed)
        target.plugins = plugins
    with _session(target, narrator) as session:
        _tear_down_earlier(session, target, settings, narrator)
        _introduce(exercise, target, narrator)
        if nodes is not None:
            target.set_nodes(nodes)
        elif target.built_from not in (None, layout):
            narrator.note(
                f"This cluster keeps the nodes of the topology {target.built_from}, in place of {layout}. "
                "The numbers may differ from the lesson's."
            )
        session.start(exercise.id)
        lab = Lab(target, session, record, settings, narrator, plugins)
        with _tidied(lab, session, target, settings, narrator), lab.background:
            for phase, step in (("Do", exercise.do), ("Observe", exercise.observe)):
                narrator.phase(phase)
                with usercode.blamed():
                    step(lab)
    return record


def teardown(
    target: Target,
    settings: RunSettings = DEFAULTS,
    narrator: Narrator = QUIET,
    *,
    only: str | None = None,
    restore: bool = False,
    accept: bool = False,
) -> TornDown:
    """Tear down the active exercise, and with `restore` put the original files back.

    If `only` is given and a different exercise is active, that exercise is left alone.
    """
    with _session(target, narrator) as session:
        active = session.active_exercise
        if active and only not in (None, active):
            if restore:
                raise InputError(f"{active} is active, not {only}. To restore, run `labctl teardown --restore`.")
            narrator.note(f"{active} is active, not {only}, so nothing was torn down.")
            return TornDown(None, [])
        if active and restore:
            status.restoration(target, accept=accept)  # A restore that will be refused is refused before any change.
        if active:
            narrator.phase(f"Teardown of {active}")
            _tear_down(session, target, settings, narrator, restoring=restore)
        elif not restore:
            session.sweep()
        return TornDown(active, session.restore(accept=accept) if restore else [])


@contextmanager
def _session(target: Target, narrator: Narrator) -> Iterator[Session]:
    with begin(target, narrator, preview=narrator.changing) as session:
        narrator.session = session
        try:
            yield session
        finally:
            narrator.session = None


def has_work(target: Target, *, restore: bool) -> bool:
    """Whether a teardown would change anything."""
    if status.active_exercise(target) or status.outstanding(target):  # which need no API
        return True
    return bool(status.restoration(target, accept=True) if restore else status.has_strays(target))


def twin_of(target: Target, seed: int) -> SimTarget:
    """Return a simulated copy of the target. Nothing that is done to the copy reaches the target."""
    from labctl.targets.sim.twin import twin

    return twin(target, snapshot.objects_of(target), seed)


def new_record(exercise_id: str, target: Target) -> Record:
    started = datetime.now(UTC).isoformat(timespec="milliseconds")
    return Record(exercise_id, target.name, target.version, target.release.name, started)


def _introduce(exercise: Exercise, target: Target, narrator: Narrator) -> None:
    narrator.exercise(exercise, f"{target.name}, Kubernetes {target.version}")
    for assumption in snapshot.assumptions(target):
        narrator.note_once(assumption)
    if target.release.proved and target.version != target.release.version:
        narrator.note_once(f"Kubernetes {target.version} is not modelled, so predictions use {target.release.version}.")
    if exercise.plugins:
        narrator.note(f"PLUGINS puts Python into the scheduler, so this runs on a simulated copy of {target.name}.")


@contextmanager
def _tidied(lab: Lab, session: Session, target: Target, settings: RunSettings, narrator: Narrator) -> Iterator[None]:
    """Remove whatever gets in the way of other people's pods when the block ends, however it ends."""
    try:
        try:
            yield
        except (Skip, InputError) as stop:
            # An exercise that cannot continue leaves nothing worth inspecting, so tear it down completely.
            _tear_down(session, target, settings, narrator)
            if not isinstance(stop, Skip | NotModelled | NotOurs):
                raise
            lab.record.skipped = str(stop)
        _make_way(session, target, settings)
    except BaseException:  # including an exception raised during the clean-up above
        with suppress(LabError):  # Report the first failure. The session adds a list of what remains.
            _make_way(session, target, settings)
        raise


def _make_way(session: Session, target: Target, settings: RunSettings) -> None:
    if not (made_by_labctl(target) or settings.keep):
        session.make_way()


def _tear_down_earlier(session: Session, target: Target, settings: RunSettings, narrator: Narrator) -> None:
    if session.active_exercise:
        narrator.phase(f"Tearing down {session.active_exercise} first, which is still active")
        _tear_down(session, target, settings, narrator)


def _tear_down(
    session: Session, target: Target, settings: RunSettings, narrator: Narrator, *, restoring: bool = False
) -> None:
    """Run the active exercise's own teardown, and then undo whatever the journal still lists."""
    assert session.active_exercise
    settings = replace(settings, by_hand=False)
    lab = Lab(target, session, new_record(session.active_exercise, target), settings, narrator, {}, restoring=restoring)
    try:
        with usercode.blamed(), lab.background:
            Catalog(settings.folder).get(session.active_exercise).teardown(lab)
    except (Skip, InputError) as error:
        narrator.note(f"The exercise's own teardown failed, so labctl undoes the changes in its journal. {error}")
    session.sweep()
    lab.reset()
    if not restoring:
        session.finish()
