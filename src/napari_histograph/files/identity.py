"""Short, stable identities for files and for the inputs of a computation."""

import hashlib
import json
from collections.abc import Sequence
from functools import lru_cache
from math import inf
from pathlib import Path

import xxhash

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


def remembered_checksum(path: Path) -> str:
    """For a large file that is asked about often."""
    status = path.stat()
    return _checksum_of_version(
        path.absolute(), status.st_size, status.st_ctime_ns, status.st_mtime_ns
    )


@lru_cache(maxsize=8)
def _checksum_of_version(path: Path, *_version: int) -> str:
    return checksum(path)


def identify(files: Sequence[Path], pixels: float = inf) -> tuple[str, str]:
    """A slide's fingerprint and revision.

    The fingerprint follows it when it is renamed or copied. Large files, and large sets of files,
    are sampled for that. Samples could miss an edit, so the revision then adds the time.

    Other tissue gives a compressed slide another size, but not an uncompressed one. So where there
    is a byte or more for each of the `pixels`, both identities end in a hash of every byte.
    """
    statuses = [path.stat() for path in files]
    sizes = sorted(status.st_size for status in statuses)
    sampled = files[:: len(files) // _SAMPLES + 1]
    parts = sorted(_content(path, len(sampled)) for path in sampled)
    fingerprint = parts[0] if len(files) == 1 else digest(parts, sizes)
    if len(sampled) == len(files) and sizes[-1] <= _WHOLE // len(files):
        return fingerprint, digest(fingerprint, None)
    revision, ending = digest(fingerprint, max(s.st_mtime_ns for s in statuses)), ""
    if sum(sizes) >= pixels:
        version = digest([(s.st_ino, s.st_size, s.st_ctime_ns, s.st_mtime_ns) for s in statuses])
        ending = _every_byte(tuple(files), version)
    return fingerprint + ending, revision + ending


def same_slide(fingerprint: str, other: str) -> bool:
    """Version 1 of results and reviews has only the sampled part of a fingerprint."""
    return fingerprint.startswith(other) or other.startswith(fingerprint)


def sampled_part(fingerprint: str) -> str:
    return fingerprint[:_LENGTH]


@lru_cache(maxsize=4096)
def _every_byte(files: tuple[Path, ...], _version: str) -> str:
    """XXH3 keeps up with any disk, which SHA-256 does not."""
    parts = []
    for path in files:
        with path.open("rb") as file:
            parts.append(hashlib.file_digest(file, xxhash.xxh3_128).hexdigest())
    return digest(sorted(parts))


def _content(path: Path, sharers: int) -> str:
    size, count = path.stat().st_size, max(_SAMPLES // sharers, 2)
    if size <= _WHOLE // sharers:
        return checksum(path)
    samples = []
    with path.open("rb") as file:
        for number in range(count):
            file.seek((size - _SAMPLE_BYTES) * number // (count - 1))
            samples.append(file.read(_SAMPLE_BYTES))
    return digest(size, *samples)
