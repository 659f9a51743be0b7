"""The folder for work that can be done again: where it is, how large it may grow, and clearing it.

It may be a folder of the user's, so only files that are named as ours are ever deleted.
"""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from glob import glob
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path

from napari_histograph.errors import SettingsError, StorageError
from napari_histograph.files.atomic import scratch, sweep
from napari_histograph.files.identity import digest

FEATURES, CHECKPOINTS, EXAMPLES = "features", "checkpoints", "examples"
_LOCKS, _DEFAULT_GIGABYTES = "locks", 20
_OURS = re.compile(r"[0-9a-f]{32}(\.safetensors|\.pt)?")
# Measuring the cache takes a while, so it is done when this share of the limit has been written.
_SLACK = 0.02
_unmeasured: dict[Path, float] = {}
_spills: dict[Path, "Spill"] = {}


@dataclass(frozen=True)
class CacheUse:
    """Sizes are in bytes."""

    folder: Path
    size: int
    limit: int

    def summary(self) -> str:
        return f"{self.folder}: {self.size / 1e9:.2f} of {self.limit / 1e9:g} GB"


def cache_folder() -> Path:
    return Path(os.environ.get("HISTOGRAPH_CACHE") or user_cache_path("histograph")).expanduser()


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Keep this user's other runs off a file. The lock is in the cache, out of the user's way."""
    lock = cache_folder() / _LOCKS / digest(str(path.resolve()))[:2]
    with scratch(lock.parent), FileLock(lock):
        yield


@dataclass
class Spill:
    """Room on disk for the training data that memory cannot hold. `limit` is the cache's."""

    folder: Path
    limit: int
    size: int = 0

    def claim(self, size: int) -> Path:
        """The folder, once there is room in it for so many more bytes."""
        if self.size + size > self.limit:
            raise StorageError(
                f"These slides do not fit in memory and the cache's {self.limit / 1e9:g} GB, so "
                "training cannot start. Raise HISTOGRAPH_CACHE_GB, or use less overlap or fewer "
                "fields of each slide."
            )
        self.size += size
        note_written(size)
        return self.folder

    def clear(self) -> None:
        for path in self.folder.iterdir():
            path.unlink()
        self.size = 0


@contextmanager
def spill() -> Iterator[Spill]:
    """It counts towards the cache's limit while it lasts."""
    with scratch(cache_folder()) as folder:
        _spills[folder] = Spill(folder, size_limit())
        try:
            yield _spills[folder]
        finally:
            del _spills[folder]


def size_limit() -> int:
    typed = os.environ.get("HISTOGRAPH_CACHE_GB") or _DEFAULT_GIGABYTES
    with suppress(ValueError, OverflowError):
        if float(typed) >= 0:
            return int(float(typed) * 1e9)
    raise SettingsError(f"HISTOGRAPH_CACHE_GB = {typed!r}: give a number of gigabytes, such as 50.")


def cache(*, clear: bool = False) -> CacheUse:
    """How full the cache is. `clear` first deletes its features, checkpoints and examples."""
    for *_, path in _files(f"{EXAMPLES}/*") if clear else ():  # Small, so otherwise kept.
        path.unlink(missing_ok=True)
    sweep_cache()
    return CacheUse(cache_folder(), _shrink(0 if clear else float("inf")), size_limit())


def sweep_cache() -> None:
    """Delete what killed runs left."""
    for folder in ("", FEATURES, CHECKPOINTS, EXAMPLES, _LOCKS):
        sweep(cache_folder() / folder)


def note_written(size: int) -> None:
    """Keep to the limit, by deleting what was used longest ago."""
    folder, limit = cache_folder(), size_limit()
    _unmeasured[folder] = _unmeasured.get(folder, float("inf")) + size
    if _unmeasured[folder] >= _SLACK * limit:
        _unmeasured[folder] = 0
        _shrink((1 - _SLACK) * limit - sum(each.size for each in list(_spills.values())))


def _shrink(limit: float) -> int:
    """Returns the size that is left."""
    files = sorted(_files(f"{FEATURES}/*/*", f"{CHECKPOINTS}/*"))
    total = sum(size for _, size, _ in files)
    for _, size, path in files:
        if total <= limit:
            break
        with suppress(OSError):  # Another run may be reading it, or may have deleted it.
            path.unlink()
            total -= size
            if path.parent.parent.name == FEATURES:
                path.parent.rmdir()
    return total


def _files(*patterns: str) -> Iterator[tuple[float, int, Path]]:
    """Each with the time of its last use, and its size."""
    for pattern in patterns:
        # Path.glob would fail on a folder that another run removes meanwhile.
        for path in map(cache_folder().joinpath, glob(pattern, root_dir=cache_folder())):  # noqa: PTH207
            if all(map(_OURS.fullmatch, path.parts[-pattern.count("*") :])):
                with suppress(OSError):
                    status = path.stat()
                    yield status.st_mtime, status.st_size, path
