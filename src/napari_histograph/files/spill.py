"""Room on disk for the training data that memory cannot hold."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from napari_histograph.errors import StorageError


@dataclass
class Spill:
    """
    Attributes:
        limit: the cache's, in bytes.
        make_room: told how many bytes the spill is about to take.
    """

    folder: Path
    limit: int
    make_room: Callable[[int], None] = lambda _: None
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
        self.make_room(size)
        return self.folder

    def clear(self) -> None:
        for path in self.folder.iterdir():
            path.unlink()
        self.size = 0
