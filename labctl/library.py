"""labctl's Python API: load, explain, simulate, compare and capacity. The commands of the same names call it too."""

import gc
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypedDict, Unpack, overload

import msgspec

from labctl.analysis.inputs import files, scenario, snapshot_file
from labctl.analysis.run import NodeChanges, Run
from labctl.cluster.files.read import ClusterFiles
from labctl.common.errors import InputError, suggestion
from labctl.common.progress import Progress
from labctl.kube.config import Config

if TYPE_CHECKING:  # each function imports its own modules, so that a command loads only what it needs
    from labctl.analysis.capacity.losses import Losses
    from labctl.analysis.capacity.more_nodes import MoreNodes
    from labctl.analysis.capacity.more_pods import MorePods
    from labctl.analysis.capacity.spare import SpareNodes
    from labctl.analysis.compare.comparison import Comparison
    from labctl.analysis.explain.answers import Answers
    from labctl.analysis.explain.explainer import Explainer
    from labctl.analysis.simulate.simulation import Simulation

PathOrObject = str | os.PathLike[str] | dict[str, Any]
Names = str | Sequence[str]


class Options(TypedDict, total=False):
    """The keyword arguments that control how sources are read.

    Each matches the command-line option of the same name, except `progress`, which receives notes and warnings.
    """

    kube_version: str | None
    namespace: str
    helm_release: str | None
    topology: str | None
    recursive: bool
    inventory: str | os.PathLike[str] | None
    plugins: Mapping[str, type]
    progress: Progress


class Loaded(NamedTuple):
    """The result of `load`: parsed and validated objects, which can be passed as the source of many calls."""

    documents: list[files.File]
    options: Options
    admitted: tuple[ClusterFiles, list[tuple[str, Config]]]

    def __repr__(self) -> str:
        cluster = self.admitted[0].cluster
        return f"<labctl.Loaded: {len(cluster.nodes):,} nodes and {len(cluster.pods):,} pods>"


Source = PathOrObject | Loaded | Sequence["Source"]


class _Logged(Progress):
    """Sends notes and warnings to the `labctl` logger. This is the default for library calls."""

    def note(self, text: str) -> None:
        import logging

        logging.getLogger("labctl").warning(text)


def load(*sources: Source, **options: Unpack[Options]) -> Loaded:
    """Read files and objects once, so that the result can be passed to `explain`, `simulate` and others many times."""
    documents, options = _documents(sources, options)
    return Loaded(documents, options, _admitted(documents, [None], options))


def explain(
    *sources: Source, pod: Names = (), config: PathOrObject | None = None, **options: Unpack[Options]
) -> "Answers":
    """Explain where each pending pod would be scheduled or, if nowhere, why not and which changes would help.

    Each pod is evaluated on its own. `pod` selects pods or workloads by name, even running ones.
    """
    return explainer(*sources, pod=pod, config=config, **options).all()


def explainer(
    *sources: Source, pod: Names = (), config: PathOrObject | None = None, **options: Unpack[Options]
) -> "Explainer":
    """Like `explain`, but return an object that yields one answer at a time, for results too large for memory."""
    from labctl.analysis.explain.explainer import Explainer

    given, [(_, settings)] = _read(sources, [config], options)
    run = Run(given, settings).answer()
    return Explainer(run.cluster, settings, _listed(pod), run)


def simulate(
    *sources: Source,
    drain: Names = (),
    rolling: bool = False,
    lose: Names = (),
    unreachable: Names = (),
    ignore: Names = (),
    reschedule: bool = False,
    save: str | os.PathLike[str] | None = None,
    seed: int = 0,
    config: PathOrObject | None = None,
    **options: Unpack[Options],
) -> "Simulation":
    """Apply the objects that have no uid to the cluster, drain or lose nodes, and return the settled state.

    `save` names a file to which the resulting cluster is written, as a snapshot.
    """
    from labctl.analysis.simulate import simulation

    if rolling and not drain:
        raise InputError("--rolling drains nodes one at a time. Name them with --drain.")
    if save is not None:
        snapshot_file.SAVED_CLUSTER.check(Path(save), _paths_read(sources, config, options))
    documents, (given, [(config_name, settings)]) = _read_with_documents(sources, [config], options)
    documents = [] if save is None else documents  # frees the parsed files, unless they are needed
    change = NodeChanges(_listed(drain), _listed(lose), reschedule, unreachable=_listed(unreachable), rolling=rolling)
    progress = _progress(options)
    result = simulation.simulate(given, settings, seed, change, progress, _listed(ignore))
    if save is not None:
        from labctl.analysis import saving

        with progress.waiting("the cluster to be saved"):
            run = Run(given, settings, seed).settle(change)
            with_config = config is not None or config_name != "default"
            saving.save(Path(save), run, documents, result.findings, with_config=with_config)
        if result.verdict != "pass":
            progress.note(
                f"warning: this change does not pass. Nor will a check of {save}, until its problems are resolved."
            )
    return result


def compare(
    *sources: Source,
    config: PathOrObject | Sequence[PathOrObject] = (),
    trials: int | None = None,
    reschedule: bool = False,
    seed: int = 0,
    **options: Unpack[Options],
) -> "Comparison":
    """Schedule the same pods under two scheduler configs, and report how the results differ.

    If only one config is given, it is compared with the snapshot's config, or else with the default.
    """
    from labctl.analysis.compare import comparison

    named = [config] if isinstance(config, str | os.PathLike | dict) else list(config)
    if len(named) > 2 or not (named or _inherited(sources, options).get("plugins")):
        raise InputError(f"compare takes two configs, and got {len(named)}.")
    if trials is not None and not 1 <= trials <= comparison.MOST_TRIALS:
        raise InputError(f"trials must be from 1 to {comparison.MOST_TRIALS:,}.")
    given, configs = _read(sources, [None, None, *named][-2:], options)
    return comparison.compare(given, configs, seed, trials, _progress(options), reschedule=reschedule)


@overload
def capacity(
    *sources: Source, pod: str, seed: int = 0, config: PathOrObject | None = None, **options: Unpack[Options]
) -> "MorePods": ...
@overload
def capacity(
    *sources: Source, nodes_like: str, seed: int = 0, config: PathOrObject | None = None, **options: Unpack[Options]
) -> "MoreNodes": ...
@overload
def capacity(
    *sources: Source, survive: str, seed: int = 0, config: PathOrObject | None = None, **options: Unpack[Options]
) -> "Losses": ...
@overload
def capacity(
    *sources: Source,
    spare: Literal[True],
    seed: int = 0,
    config: PathOrObject | None = None,
    **options: Unpack[Options],
) -> "SpareNodes": ...
@overload
def capacity(
    *sources: Source,
    pod: str | None,
    nodes_like: str | None,
    survive: str | None,
    spare: bool = False,
    seed: int = 0,
    config: PathOrObject | None = None,
    **options: Unpack[Options],
) -> "MorePods | MoreNodes | Losses | SpareNodes": ...
def capacity(
    *sources: Source,
    pod: str | None = None,
    nodes_like: str | None = None,
    survive: str | None = None,
    spare: bool = False,
    seed: int = 0,
    config: PathOrObject | None = None,
    **options: Unpack[Options],
) -> "MorePods | MoreNodes | Losses | SpareNodes":
    """Answer one of four questions about the cluster's capacity.

    `pod`: how many more replicas of this pod or workload fit? `nodes_like`: how many more copies of this node do the
    pending pods need? `survive`: for each value of this label, does the cluster survive losing those nodes?
    `spare`: which nodes can all be drained, with every workload still whole?
    """
    from labctl.analysis.capacity.losses import losses
    from labctl.analysis.capacity.more_nodes import more_nodes
    from labctl.analysis.capacity.more_pods import more_pods
    from labctl.analysis.capacity.spare import spare_nodes

    if [pod, nodes_like, survive, spare or None].count(None) != 3:
        raise InputError("Give exactly one of pod, nodes_like, survive and spare.")
    given, [(_, settings)] = _read(sources, [config], options)
    answer: MorePods | MoreNodes | Losses | SpareNodes
    if pod is not None:
        answer = more_pods(given, settings, pod, seed, _progress(options))
    elif nodes_like is not None:
        answer = more_nodes(given, settings, nodes_like, seed, _progress(options))
    elif spare:
        answer = spare_nodes(given, settings, seed, _progress(options))
    else:
        answer = losses(given, settings, survive or "", seed, _progress(options))
    return msgspec.structs.replace(answer, unread=given.cluster.gaps.unread)


def _read(
    sources: Sequence[Source], configs: list[PathOrObject | None], options: Options
) -> tuple[ClusterFiles, list[tuple[str, Config]]]:
    """Return the cluster and the named configs, reusing a `Loaded` source if no option changes how it is read."""
    from labctl.analysis.inputs import validation_warnings

    given, named = _read_with_documents(sources, configs, options)[1]
    validation_warnings.warn(given.refused, _progress(options))
    return given, named


def _read_with_documents(
    sources: Sequence[Source], configs: list[PathOrObject | None], options: Options
) -> tuple[list[files.File], tuple[ClusterFiles, list[tuple[str, Config]]]]:
    if len(sources) == 1 and isinstance(sources[0], Loaded) and configs == [None] and options.keys() <= {"progress"}:
        return sources[0].documents, sources[0].admitted
    paths = [each for each in (*_flat(sources), *configs) if isinstance(each, str | os.PathLike)]
    if list(map(Path, paths)).count(files.STDIN) > 1:
        raise InputError("Standard input (-) can be read only once.")
    documents, options = _documents(sources, options)
    return documents, _admitted(documents, configs, options)


def _paths_read(sources: Sequence[Source], config: PathOrObject | None, options: Options) -> Iterator[Path]:
    for each in (*_flat(sources), config):
        if isinstance(each, Loaded):
            yield from (Path(file.source) for file in each.documents)
        elif isinstance(each, str | os.PathLike):
            yield from files.paths_read([Path(each)], recursive=_inherited(sources, options).get("recursive", False))


def _documents(sources: Sequence[Source], options: Options) -> tuple[list[files.File], Options]:
    for name in options.keys() - Options.__annotations__.keys():
        raise TypeError(f"unexpected keyword argument '{name}'{suggestion(name, Options.__annotations__)}")
    if not isinstance(options.get("kube_version") or "", str):  # 1.30 would be 1.3
        raise TypeError('kube_version must be a string, such as "1.30"')
    options, found = _inherited(sources, options), []
    with _progress(options).waiting("the files to be read"):
        for kind, group in groupby(
            _flat(sources), lambda each: Path if isinstance(each, str | os.PathLike) else type(each)
        ):
            same_kind: list[Any] = list(group)
            if kind is Path:
                found += files.read(list(map(Path, same_kind)), recursive=options.get("recursive", False))
            elif kind is Loaded:
                found += [file for each in same_kind for file in each.documents]
            else:
                found.append(files.File("the given objects", msgspec.json.decode(_encoded(same_kind))))
    if not found:
        raise InputError("There are no objects: give a path, or an object as a dict.")
    return found, options


def _admitted(
    documents: list[files.File], configs: list[PathOrObject | None], options: Options
) -> tuple[ClusterFiles, list[tuple[str, Config]]]:
    """Build the cluster from parsed files, with the API server's defaults and admission, and load the configs."""
    inventory = options.get("inventory")
    inputs = scenario.Inputs(
        documents,
        options.get("topology"),
        Path(inventory) if inventory else None,
        options.get("kube_version"),
        options.get("plugins", {}),
        options.get("namespace", "default"),
        options.get("helm_release"),
    )
    given = [_encoded(each) if isinstance(each, dict) else None if each is None else Path(each) for each in configs]
    with _collector_paused():
        return scenario.read(inputs, given, _progress(options))


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Pause the garbage collector. Reading creates many objects and no cycles, so collecting would only cost time."""
    if not gc.isenabled():
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


def _flat(sources: Sequence[Source]) -> Iterator[PathOrObject | Loaded]:
    for each in sources:
        if isinstance(each, str | os.PathLike | dict | Loaded):
            yield each
        elif isinstance(each, list | tuple):
            yield from _flat(each)
        else:
            raise TypeError(f"a source must be a path, a dict or a list of them, not {type(each).__name__}")


def _inherited(sources: Sequence[Source], options: Options) -> Options:
    """Return the options that were given to `load`, overridden by the options of this call."""
    for each in _flat(sources):
        if isinstance(each, Loaded):
            options = each.options | options
    return options


def _encoded(objects: object) -> bytes:
    """Encode the caller's objects as JSON, so that they are parsed just as files are, and are never modified."""
    try:
        return msgspec.json.encode(objects)
    except (TypeError, RecursionError) as error:
        raise InputError(f"the given objects are not plain JSON values: {error}") from None


def _listed(names: Names) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def _progress(options: Options) -> Progress:
    return options.get("progress") or _Logged()
