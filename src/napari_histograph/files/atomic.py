"""Outputs are written whole or not at all, even if the process is killed or the power fails."""

import os
import platform
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path

import psutil

from napari_histograph.errors import StorageError
from napari_histograph.files.identity import digest

# A scratch folder's name goes on with the process that owns it.
_OWN = f".histograph-{digest(platform.node())[:8]}-"
_READY = ".histograph-ready"


@contextmanager
def scratch(folder: Path, purpose: Path | None = None) -> Iterator[Path]:
    """A hidden folder inside `folder` that goes away afterwards. A failed write names `purpose`."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        _sweep_once(folder.absolute())
        with tempfile.TemporaryDirectory(
            prefix=f"{_OWN}{os.getpid()}-", dir=folder, ignore_cleanup_errors=True
        ) as name:
            yield Path(name)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else error
        raise StorageError(
            f"{purpose or folder}: cannot be written ({cause}). "
            "Check the free space and the permissions, or choose another place."
        ) from error


def sweep(folder: Path) -> None:
    """Delete the scratch folders that killed processes of this machine left."""
    for path in folder.glob(f"{_OWN}*"):
        owner = path.name.removeprefix(_OWN).partition("-")[0]
        if owner.isdigit() and not psutil.pid_exists(int(owner)):
            shutil.rmtree(path, ignore_errors=True)


_sweep_once = lru_cache(maxsize=64)(sweep)  # Listing a large folder for each file would be slow.


def require_writable(folder: Path) -> None:
    """Fail now, not after hours of work. Nothing is left behind."""
    nearest = next(path for path in (folder, *folder.absolute().parents) if os.path.exists(path))  # noqa: PTH110
    with scratch(nearest, folder):
        pass


@contextmanager
def whole_file(path: Path, beside: Path | None = None) -> Iterator[Path]:
    """Yield a temporary name, in `beside` if given, which becomes `path` if the block succeeds."""
    with scratch(beside or path.parent, path) as folder:
        yield folder / path.name
        _flush(folder / path.name)
        path.parent.mkdir(exist_ok=True)
        (folder / path.name).replace(path)


@contextmanager
def whole_folder(path: Path) -> Iterator[Path]:
    """Yield an empty folder, whose entries move into `path` if the block succeeds.

    Entries of `path` with other names stay: a user may keep notes beside a model. So an existing
    folder cannot be replaced in one step. The new entries first arrive in it together, under a
    hidden name, and `settle` finishes the move if this process does not live to.
    """
    with scratch(path if path.is_dir() else path.parent, path) as folder:
        staged = folder / "new"
        staged.mkdir()
        yield staged
        for entry in staged.rglob("*"):
            if entry.is_file():
                _flush(entry)
        if not path.exists():
            with suppress(OSError):  # Unless another run has just made it.
                staged.rename(path)
                return
        settle(path)
        staged.rename(path / _READY)
        settle(path)


def settle(folder: Path) -> None:
    """Finish a `whole_folder` that was cut short. Call it before reading one."""
    with suppress(FileNotFoundError, NotADirectoryError):  # None was, or another run finished it.
        for entry in list((folder / _READY).iterdir()):
            if entry.is_dir() and (folder / entry.name).exists():
                shutil.rmtree(folder / entry.name)
            entry.replace(folder / entry.name)
        (folder / _READY).rmdir()


def _flush(path: Path) -> None:
    with path.open("r+b") as file:
        os.fsync(file.fileno())
