"""Short, stable identities for files and for the inputs of a computation."""

import hashlib
import json
from pathlib import Path

_WHOLE = 32 * 2**20
_SAMPLES, _SAMPLE_BYTES = 64, 2**17
_LENGTH = 32


def digest(*parts: object) -> str:
    """An identity for bytes, or for anything that JSON can hold."""
    total = hashlib.sha256()
    for part in parts:
        total.update(part if isinstance(part, bytes) else json.dumps(part, sort_keys=True).encode())
    return total.hexdigest()[:_LENGTH]


def checksum(path: Path) -> str:
    """An identity for every byte of a file."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:_LENGTH]


def fingerprint(path: Path) -> str:
    """An identity that follows a slide when it is renamed or copied. Large files are sampled."""
    size = path.stat().st_size
    if size <= _WHOLE:
        return checksum(path)
    samples = []
    with path.open("rb") as file:
        for number in range(_SAMPLES):
            file.seek((size - _SAMPLE_BYTES) * number // (_SAMPLES - 1))
            samples.append(file.read(_SAMPLE_BYTES))
    return digest(size, *samples)


def revision(path: Path) -> str:
    """An identity that changes with any edit: samples could miss one, so the time is added."""
    status = path.stat()
    return digest(fingerprint(path), status.st_mtime_ns if status.st_size > _WHOLE else None)
