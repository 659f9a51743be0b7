"""Find a result's slide, wherever it has moved, and be sure that it is the same one."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from napari_histograph.errors import MovedError, SlideError, StorageError
from napari_histograph.features.sources import open_source
from napari_histograph.files.identity import same_slide
from napari_histograph.results.storage import reviews
from napari_histograph.slides.slide import Slide, SlideInfo

_LEVELS_SEARCHED = 3


def whereabouts(slide: SlideInfo, results: Path) -> Path | None:
    """Where it is or, if it is out of reach, where it was. None if another has taken its place."""
    for path in filter(Path.exists, _places(slide, results)):
        if (found := fingerprint_of(path)) and same_slide(found, slide.fingerprint):
            return path
    return None if slide.path.exists() else slide.path


def fingerprint_of(path: Path) -> str | None:
    """None if it cannot be read."""
    with suppress(SlideError), open_source(path).image as slide:
        return slide.info().fingerprint
    return None


def slide_of(
    slide: SlideInfo, moved: str | Path | None = None, results: Path | None = None
) -> tuple[Slide, SlideInfo]:
    """Open a result's slide, and be sure that it is the same one. Also gives its header.

    Args:
        moved: where the user says that it is now.
        results: a folder of results, which remembers that, and so finds the slides beside it.
    """
    if moved:
        opened, info = open_same(Path(moved), slide.fingerprint)
        if results:
            with suppress(StorageError):  # A folder that cannot be written can still be looked at.
                reviews.note_move(results, info)
        return opened, info
    cause = "is no longer there"
    for path in filter(Path.exists, _places(slide, results)):
        try:
            return open_same(path, slide.fingerprint)
        except SlideError as error:
            cause = error.cause.rstrip(".") if path == slide.path else cause
    raise MovedError(slide.path, f'{cause}. Say where it is now ("Locate", or --slide).')


def open_same(path: Path, fingerprint: str) -> tuple[Slide, SlideInfo]:
    opened = open_source(path).image
    if not same_slide((info := opened.info()).fingerprint, fingerprint):
        opened.close()
        raise SlideError(path, "is not the slide that this result came from.")
    return opened, info


def _places(slide: SlideInfo, results: Path | None) -> Iterator[Path]:
    """Where it was said to be, where it was, and where it would be if it moved with others."""
    moved = reviews.moved_slides(results) if results else {}
    yield from (path for own, path in moved.items() if same_slide(own, slide.fingerprint))
    yield slide.path
    nearby = [*moved.values(), *([results.absolute() / "_"] if results else [])]
    parts = slide.path.as_posix().replace("\\", "/").split("/")  # It may be another system's.
    for depth in range(min(_LEVELS_SEARCHED, len(parts) - 1), 0, -1):
        for parent in dict.fromkeys(p for path in nearby for p in path.parents[:_LEVELS_SEARCHED]):
            yield parent.joinpath(*parts[-depth:])
