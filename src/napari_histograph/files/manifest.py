"""The JSON file that describes a stored folder and vouches for its data."""

import json
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from napari_histograph.errors import HistographError
from napari_histograph.files.atomic import settle
from napari_histograph.files.identity import checksum, digest


class Versioned(BaseModel, frozen=True):
    """A subclass's default `format_version` is the newest that this release can read."""

    format_version: int


class Manifest(Versioned, frozen=True):
    checksum: str = ""


_SEAL, _MOST_BYTES = "seal", 2**24

M = TypeVar("M", bound=Manifest)
V = TypeVar("V", bound=Versioned)


def write_manifest(manifest: M, path: Path, data: Path) -> M:
    manifest = manifest.model_copy(update={"checksum": checksum(data)})
    saved = manifest.model_dump(mode="json")
    text = json.dumps(saved | {_SEAL: digest(saved)}, indent=2)
    path.write_text(text + "\n", encoding="utf-8")
    return manifest


def read_versioned(kind: type[V], path: Path, error: type[HistographError]) -> V:
    what = path.stem
    try:
        settle(path.parent)
        with path.open("rb") as file:
            saved = json.loads(file.read(_MOST_BYTES))
        if (
            Versioned.model_validate(saved).format_version
            > kind.model_fields["format_version"].default
        ):
            raise error(f"{path.parent}: was saved by a newer Histograph. Upgrade to open it.")
        # One changed digit or two swapped classes would otherwise load, and give wrong calls.
        if issubclass(kind, Manifest) and saved.pop(_SEAL, None) != digest(saved):
            raise error(f"{path}: is damaged, or was edited. Copy the whole folder again.")
        return kind.model_validate(saved)
    except (FileNotFoundError, NotADirectoryError) as cause:
        raise error(f"{path.parent}: is not a {what} folder: it has no {path.name}.") from cause
    except ValidationError as cause:
        fault = cause.errors()[0]
        raise error(f"{path}: is damaged ({fault['loc']}: {fault['msg']}).") from cause
    except (OSError, ValueError, RecursionError) as cause:
        raise error(f"{path}: is damaged or cannot be read ({cause}).") from cause


def verify(manifest: Manifest, data: Path, error: type[HistographError]) -> None:
    with suppress(OSError):
        if data.is_file() and checksum(data) == manifest.checksum:
            return
    raise error(f"{data}: is missing, damaged or unreadable. Copy the whole folder again.")
