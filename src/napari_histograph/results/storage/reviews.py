"""What a reviewer adds to a folder of results. Each change is on disk before the call returns.

RESULTS/histograph-notes.json       cluster names, patients, and where slides have moved to
RESULTS/<slide>/review.json         every decision, oldest first
RESULTS/<slide>/annotations-<fingerprint>.geojson
RESULTS/<slide>/revised/            the result after the reviewer's corrections
"""

import json
import os
import shutil
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

from platformdirs import user_data_path
from pydantic import BaseModel

from napari_histograph.annotations.annotation import Annotation
from napari_histograph.annotations.qupath import write_annotations
from napari_histograph.annotations.reading import read_annotations
from napari_histograph.errors import StorageError
from napari_histograph.files.atomic import whole_file
from napari_histograph.files.cache import locked
from napari_histograph.files.identity import same_slide
from napari_histograph.files.manifest import Versioned, read_versioned
from napari_histograph.results.review import Decision, Review
from napari_histograph.slides.slide import SlideInfo

REVISED = "revised"
_DECISIONS, _NOTES = "review.json", "histograph-notes.json"


class _Decisions(Versioned, frozen=True):
    format_version: int = 1
    decisions: tuple[Decision, ...] = ()


class _ClusterName(BaseModel, frozen=True):
    model: str
    level: int
    cluster: int
    name: str


class _Notes(Versioned, frozen=True):
    """`moved` has slides' new paths and `patients` their patients, by fingerprint."""

    format_version: int = 2
    cluster_names: tuple[_ClusterName, ...] = ()
    moved: dict[str, Path] = {}  # noqa: RUF012
    patients: dict[str, str] = {}  # noqa: RUF012


V = TypeVar("V", _Decisions, _Notes)


def _read(kind: type[V], path: Path) -> V:
    return read_versioned(kind, path, StorageError) if path.exists() else kind()


def _change(kind: type[V], path: Path, change: Callable[[V], Mapping[str, object]]) -> None:
    """A file that cannot be read is never replaced."""
    with locked(path):
        saved = _read(kind, path)
        with whole_file(path) as temporary:
            changes = {**change(saved), "format_version": kind().format_version}
            changed = saved.model_copy(update=changes).model_dump(mode="json")
            temporary.write_text(json.dumps(changed, indent=2) + "\n", encoding="utf-8")


def read_decisions(folder: Path, slide: SlideInfo) -> tuple[Decision, ...]:
    """Those on this slide. Another may have had its name, and this folder, before."""
    saved = _read(_Decisions, folder / _DECISIONS).decisions
    return tuple(
        decision for decision in saved if same_slide(decision.fingerprint, slide.fingerprint)
    )


def add_decision(folder: Path, decision: Decision) -> None:
    _change(_Decisions, folder / _DECISIONS, lambda old: {"decisions": (*old.decisions, decision)})


def _drawn(folder: Path, slide: SlideInfo) -> Path:
    return folder / f"annotations-{slide.fingerprint[:8]}.geojson"


def outlines_folder(slide: SlideInfo) -> Path:
    """For a slide with no result folder. Not in the cache: they cannot be made again."""
    data = os.environ.get("HISTOGRAPH_DATA") or user_data_path("histograph")
    return Path(data).expanduser() / "outlines" / slide.fingerprint


def read_outlines(folder: Path, slide: SlideInfo) -> tuple[Annotation, ...]:
    drawn = _drawn(folder, slide)
    return tuple(read_annotations(drawn, slide.corner)) if drawn.exists() else ()


def read_review(folder: Path, slide: SlideInfo, model: str) -> Review:
    return Review(
        read_decisions(folder, slide),
        read_outlines(folder, slide),
        cluster_names(folder.absolute().parent, model),
    )


def save_review(folder: Path, slide: SlideInfo, model: str, review: Review) -> None:
    """Copy one to a result that was just saved. Earlier corrections would hide that result."""
    shutil.rmtree(folder / REVISED, ignore_errors=True)
    known = read_decisions(folder, slide)
    for decision in review.decisions:
        if decision not in known:
            add_decision(folder, decision)
    if review.annotations:
        save_annotations(folder, slide, review.annotations)
    name_clusters(folder.parent, model, review.cluster_names)


def save_annotations(folder: Path, slide: SlideInfo, annotations: Sequence[Annotation]) -> None:
    if annotations or _drawn(folder, slide).exists():
        write_annotations(annotations, _drawn(folder, slide), slide.corner)


def cluster_names(results: Path, model: str) -> dict[tuple[int, int], str]:
    """A cluster is the same kind of tissue on every slide of one model."""
    named = _read(_Notes, results / _NOTES).cluster_names
    return {(n.level, n.cluster): n.name for n in named if n.model == model}


def name_clusters(results: Path, model: str, names: Mapping[tuple[int, int], str]) -> None:
    """An empty name takes one away."""

    def change(old: _Notes) -> dict[str, object]:
        kept = [
            n for n in old.cluster_names if n.model != model or (n.level, n.cluster) not in names
        ]
        new = [
            _ClusterName(model=model, level=level, cluster=cluster, name=name)
            for (level, cluster), name in names.items()
            if name
        ]
        return {"cluster_names": (*kept, *new)}

    if names:
        _change(_Notes, results / _NOTES, change)


def is_reviewed(folder: Path) -> bool:
    return any(any(folder.glob(name)) for name in (_DECISIONS, "annotations-*.geojson", REVISED))


def copy_notes(results: Path, other: Path) -> None:
    if (results / _NOTES).exists():
        shutil.copy(results / _NOTES, other)


def patients_in(results: Path) -> dict[str, str]:
    return _read(_Notes, results / _NOTES).patients


def add_patients(results: Path, patients: Mapping[str, str]) -> None:
    if patients:
        _change(_Notes, results / _NOTES, lambda old: {"patients": {**old.patients, **patients}})


def moved_slides(results: Path) -> dict[str, Path]:
    return _read(_Notes, results / _NOTES).moved


def note_move(results: Path, slide: SlideInfo) -> None:
    _change(
        _Notes, results / _NOTES, lambda old: {"moved": old.moved | {slide.fingerprint: slide.path}}
    )
