"""The JSON file that describes a stored folder and vouches for its data."""

import json
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from napari_histograph.errors import HistographError
from napari_histograph.files.identity import checksum


class Manifest(BaseModel, frozen=True):
    """A subclass's default `format_version` is the newest that this release can read."""

    format_version: int
    checksum: str = ""


M = TypeVar("M", bound=Manifest)


def write_manifest(manifest: M, path: Path, data: Path) -> M:
    manifest = manifest.model_copy(update={"checksum": checksum(data)})
    path.write_text(json.dumps(manifest.model_dump(mode="json"), indent=2) + "\n", encoding="utf-8")
    return manifest


def read_manifest(kind: type[M], path: Path, error: type[HistographError]) -> M:
    what = path.stem
    try:
        saved = json.loads(path.read_bytes())
        if (
            Manifest.model_validate(saved).format_version
            > kind.model_fields["format_version"].default
        ):
            raise error(f"{path.parent}: was saved by a newer Histograph. Upgrade to open it.")
        return kind.model_validate(saved)
    except (FileNotFoundError, NotADirectoryError) as cause:
        raise error(f"{path.parent}: is not a {what} folder: it has no {path.name}.") from cause
    except ValidationError as cause:
        fault = cause.errors()[0]
        raise error(f"{path}: is damaged ({fault['loc']}: {fault['msg']}).") from cause
    except (OSError, ValueError) as cause:
        raise error(f"{path}: is damaged or cannot be read ({cause}).") from cause


def verify(manifest: Manifest, data: Path, error: type[HistographError]) -> None:
    if not data.is_file() or checksum(data) != manifest.checksum:
        raise error(f"{data}: is missing or damaged. Copy the whole folder again.")
