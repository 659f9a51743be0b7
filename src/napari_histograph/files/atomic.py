"""Outputs are written whole or not at all."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from napari_histograph.errors import StorageError


@contextmanager
def scratch(folder: Path, purpose: Path | None = None) -> Iterator[Path]:
    """A hidden folder inside `folder` that goes away afterwards. A failed write names `purpose`."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(
            prefix=".histograph-", dir=folder, ignore_cleanup_errors=True
        ) as name:
            yield Path(name)
    except OSError as error:
        raise StorageError(
            f"{purpose or folder}: cannot be written ({error.strerror or error}). "
            "Check the free space and the permissions, or choose another place."
        ) from error


def require_writable(folder: Path) -> None:
    """Fail now, not after hours of work. Nothing is left behind."""
    nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    with scratch(nearest, folder):
        pass


@contextmanager
def whole_file(path: Path) -> Iterator[Path]:
    """Yield a temporary name, which becomes `path` if the block succeeds."""
    with scratch(path.parent, path) as folder:
        yield folder / path.name
        (folder / path.name).replace(path)


@contextmanager
def whole_folder(path: Path) -> Iterator[Path]:
    """Yield an empty folder, whose entries move into `path` if the block succeeds.

    Entries of `path` with other names stay: a user may keep notes beside a model.
    """
    with scratch(path if path.is_dir() else path.parent, path) as folder:
        staged = folder / "new"
        staged.mkdir()
        yield staged
        if not path.exists():
            staged.rename(path)
            return
        # The JSON manifest moves last: it holds the checksums that vouch for the rest.
        for entry in sorted(staged.iterdir(), key=lambda entry: entry.suffix == ".json"):
            if entry.is_dir() and (path / entry.name).exists():
                shutil.move(path / entry.name, folder / f"old-{entry.name}")
            entry.replace(path / entry.name)
