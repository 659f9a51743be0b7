"""A folder of results as a reviewer sees it: each slide's latest call, and the decision on it."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from napari_histograph.errors import StorageError
from napari_histograph.files.identity import same_slide
from napari_histograph.results.result import Call, Result
from napari_histograph.results.review import Decision
from napari_histograph.results.storage import result_folder, reviews
from napari_histograph.slides.slide import SlideInfo


@dataclass(frozen=True)
class Item:
    """One slide of a worklist. `call` is the revised one, if the reviewer made corrections."""

    folder: Path
    slide: SlideInfo
    call: Call
    decision: Decision | None

    @property
    def decided(self) -> bool:
        """Not if the call has changed since."""
        said = self.decision
        return bool(
            said and said.status != "noted" and said.is_on(self.call.model, self.call.prediction)
        )

    @property
    def rank(self) -> tuple[bool, float, str]:
        """The most doubtful first."""
        return not self.call.doubtful, self.call.lead, self.folder.name


@dataclass(frozen=True)
class Worklist:
    """`problems` name the result folders that could not be read."""

    items: list[Item]
    problems: list[str]


def worklist(results: str | Path, *, skip: Collection[Path] = ()) -> Worklist:
    """The slides in a folder from `predict`, the most doubtful first."""
    if not Path(results).is_dir():
        raise StorageError(f"{results}: is not a folder of results.")
    items, problems = [], []
    for folder in result_folder.result_folders(Path(results).absolute()):
        try:
            if folder not in skip:
                items.append(read_item(folder))
        except StorageError as error:
            problems.append(str(error))
    return Worklist(sorted(items, key=lambda item: item.rank), problems)


def read_item(folder: Path) -> Item:
    record = latest(folder)[1]
    decisions = reviews.read_decisions(folder, record.slide)
    return Item(folder, record.slide, record.call, decisions[-1] if decisions else None)


def latest(folder: Path) -> tuple[Path, result_folder.Record]:
    """Corrections hold until the slide or the model under them is replaced."""
    record = result_folder.read_record(folder)
    if (folder / reviews.REVISED).exists():
        revised = result_folder.read_record(folder / reviews.REVISED)
        if _revises(revised.slide, revised.call, record):
            return folder / reviews.REVISED, revised
    return folder, record


def _revises(slide: SlideInfo, call: Call, record: result_folder.Record) -> bool:
    return (
        same_slide(slide.fingerprint, record.slide.fingerprint) and call.model == record.call.model
    )


def save_revision(result: Result, folder: Path) -> None:
    """Keep a corrected result beside the model's own. Another model's is not a correction."""
    if result.call and _revises(result.slide, result.call, result_folder.read_record(folder)):
        result_folder.save_result(result, folder / reviews.REVISED)
