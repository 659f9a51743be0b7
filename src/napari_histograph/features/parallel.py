"""`map_slides` runs a job on many slides: here, in a process for each device, or on a cluster.

Workers read slides and write results themselves. Only names and calls travel.
"""

import multiprocessing
import os
import signal
import time
import uuid
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import BrokenExecutor, Executor, ProcessPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from threading import Lock, Thread
from typing import Any, Generic, Protocol, TypeVar

import torch

from napari_histograph import __version__
from napari_histograph.errors import Cancelled, SettingsError, SlideError, StorageError
from napari_histograph.features.encoders.device import listed_devices, pick_device, pick_precision
from napari_histograph.features.preprocessing import Preprocessor
from napari_histograph.features.sources import Source
from napari_histograph.files.atomic import scratch
from napari_histograph.files.cache import sweep_cache
from napari_histograph.progress import Progress
from napari_histograph.results.result import Result
from napari_histograph.settings import Runtime

R_co = TypeVar("R_co", covariant=True)
R = TypeVar("R")
_POLL_SECONDS, _CONNECT_SECONDS = 0.25, 15


class Job(Protocol[R_co]):
    """What is done to each slide. It skips one that is finished, so running it twice is safe."""

    preprocessor: Preprocessor

    def __call__(self, name: str, source: Source, result: Result, progress: Progress) -> R_co: ...


@dataclass(frozen=True)
class Workload(Generic[R]):
    """A job and the slides to run it on, in a form that can be sent to a worker.

    Attributes:
        make_job: is given `settings`, where the job will run. Its paths are absolute.
        names: each slide's name in `folder`, where the job writes.
        encoder: the name of the encoder that the job uses, if any.
    """

    make_job: Callable[[Any], Job[R]]
    settings: Runtime
    names: Mapping[Path, str]
    folder: Path
    stage: str
    encoder: str | None


def map_slides(
    workload: Workload[R], keep: Callable[[Path, R], None], progress: Progress
) -> list[SlideError]:
    """Give `keep` each slide's outcome as it comes, and return the slides that failed."""
    settings = workload.settings
    sweep_cache()
    if not settings.scheduler and len(listed_devices(settings.device)) == 1:
        return _here(workload.make_job(settings), workload, keep, progress)
    workers = _cluster(workload, progress) if settings.scheduler else _processes(settings)
    failures = {}
    with workers as (pool, deaths, changes), scratch(workload.folder) as alive:
        run = uuid.uuid4().hex
        workload = replace(workload, settings=settings.model_copy(update=changes))
        pending = {
            pool.submit(_in_worker, replace(workload, names={path: name}), run, alive): path
            for path, name in workload.names.items()
        }
        try:
            while pending:
                progress.report(workload.stage, 1 - len(pending) / len(workload.names))
                for future in wait(pending, _POLL_SECONDS).done:
                    path = pending.pop(future)
                    try:
                        keep(path, future.result())
                    except SlideError as failure:
                        failures[path] = failure.bare()
                    except deaths:
                        failures[path] = SlideError(
                            path, "its worker died, perhaps out of memory. Run it again."
                        )
        finally:
            for future in pending:
                future.cancel()
    return [failures[path] for path in workload.names if path in failures]


def _here(
    job: Job[R], workload: Workload[R], keep: Callable[[Path, R], None], progress: Progress
) -> list[SlideError]:
    def work(source: Source, result: Result, part: Progress) -> None:
        keep(source.path, job(workload.names[source.path], source, result, part))

    slides = dict.fromkeys(workload.names, workload.settings.slide_mpp)
    return job.preprocessor.for_each(slides, work, workload.stage, progress)


# In a worker: the job of the latest run, and the device that this process was given.
_jobs: dict[str, Job[Any]] = {}
_own_settings: dict[str, str] = {}
_MAKING = Lock()


def _in_worker(workload: Workload[R], run: str, alive: Path) -> R:
    """One slide, in a worker. `alive` is in the output folder for as long as the run wants it."""
    if not alive.exists():
        raise StorageError(
            f"{workload.folder}: a worker cannot see it. Choose a folder that all machines share."
        )
    with _MAKING:
        if run not in _jobs:
            _jobs.clear()
            _jobs[run] = workload.make_job(workload.settings.model_copy(update=_own_settings))
        job = _jobs[run]
    looked = time.monotonic()

    def listen(_: object) -> None:
        nonlocal looked
        if time.monotonic() - looked > _POLL_SECONDS:
            looked = time.monotonic()
            if not alive.exists():
                raise Cancelled

    outcomes: list[R] = []
    for failure in _here(
        job, workload, lambda _, outcome: outcomes.append(outcome), Progress(listen)
    ):
        raise failure
    return outcomes[0]


# An executor, the errors by which it reports a dead worker, and the settings that its workers need.
Workers = tuple[Executor, tuple[type[Exception], ...], dict[str, Any]]


@contextmanager
def _processes(settings: Runtime) -> Iterator[Workers]:
    """Processes, not threads: one interpreter cannot decode fast enough for even one GPU."""
    devices, context = listed_devices(settings.device), multiprocessing.get_context("spawn")
    free = context.SimpleQueue()
    for device in devices:
        free.put(device)
    threads = max(torch.get_num_threads() // len(devices), 1)
    with ProcessPoolExecutor(len(devices), context, _take_device, (free, threads)) as pool:
        yield pool, (BrokenExecutor,), {}


def _take_device(free: Any, threads: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent, which then stops us.
    Thread(target=_end_with_parent, daemon=True).start()
    _own_settings["device"] = free.get()
    torch.set_num_threads(threads)


def _end_with_parent() -> None:
    """A worker whose parent was killed would wait for ever, and hold on to its GPU."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


@contextmanager
def _cluster(workload: Workload[Any], progress: Progress) -> Iterator[Workers]:
    settings = workload.settings
    try:
        from distributed import Client, KilledWorker
    except ImportError as error:
        raise SettingsError(
            "A scheduler needs dask.distributed. Install it with: pip install distributed"
        ) from error
    if "," in settings.device or settings.device == "cuda:all":
        raise SettingsError("On a cluster, start one worker for each GPU, and give one device.")
    try:
        client = Client(settings.scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise SettingsError(
            f"No dask scheduler answers at {settings.scheduler} ({error}). Check the address."
        ) from error
    with client:
        pool = client.get_executor(pure=False)
        # A cluster that grows with demand has no worker until it is given something to do.
        first = pool.submit(int)
        while not wait([first], _POLL_SECONDS).done:
            progress.report("Waiting for a worker", 0)
        reports = client.run(_report, settings, workload.encoder, on_error="return")
        for worker, report in reports.items():
            if isinstance(report, Exception) or report[0] != __version__:
                found = report if isinstance(report, Exception) else f"it has {report[0]}"
                raise SettingsError(
                    f"The worker {worker} cannot do this with Histograph {__version__}: {found}"
                )
        # Features of two precisions must not be mixed, so unlike machines share the exact one.
        precisions = {precision for _, precision in reports.values()}
        precision = precisions.pop() if len(precisions) == 1 else "float32"
        yield pool, (KilledWorker,), {"precision": precision}


def _report(settings: Runtime, encoder: str | None) -> tuple[str, str]:
    dtype = pick_precision(settings.precision, pick_device(settings.device), encoder)
    return __version__, str(dtype).removeprefix("torch.")
