"""Large files are told apart, and what version 1 stored still knows them."""

import os
import shutil

import numpy as np
import pytest

from napari_histograph.files import identity
from napari_histograph.files.identity import identify, same_slide

SIZE = 200_000


@pytest.fixture(autouse=True)
def small_files_count_as_large(monkeypatch):
    monkeypatch.setattr(identity, "_WHOLE", 1000)
    monkeypatch.setattr(identity, "_SAMPLE_BYTES", 16)


def twins(folder, parts):
    """Of one size and time, and alike but for a byte that no sample holds."""
    for name in "ab":
        content = np.zeros(SIZE, np.uint8)
        content[SIZE // 130 + 100] = name == "b"
        (folder / name).mkdir()
        for number, part in enumerate(np.split(content, parts)):
            (path := folder / name / f"{number:03}").write_bytes(part.tobytes())
            os.utime(path, (1, 1))
        yield sorted((folder / name).iterdir())


@pytest.mark.parametrize("parts", [1, 200])
def test_uncompressed_slides_that_differ_in_one_byte_are_told_apart(tmp_path, parts):
    first, second = twins(tmp_path, parts)
    assert identify(first) == identify(second)
    (a, a_revision), (b, b_revision) = (identify(files, SIZE // 3) for files in (first, second))
    assert not same_slide(a, b)
    assert a_revision != b_revision
    copy = sorted(shutil.copytree(tmp_path / "a", tmp_path / "copy").iterdir())
    assert identify(copy, SIZE // 3)[0] == a
    assert same_slide(identify(first)[0], a)


def test_a_compressed_slide_is_only_sampled(tmp_path, monkeypatch):
    first, _ = twins(tmp_path, 1)
    monkeypatch.setattr(identity, "_every_byte", None)
    assert identify(first, 10 * SIZE) == identify(first)


def test_an_edit_that_keeps_the_size_and_the_time_is_noticed(tmp_path):
    first, second = twins(tmp_path, 1)
    before = identify(first, 1)
    shutil.copy2(second[0], tmp_path / "new")
    (tmp_path / "new").replace(first[0])
    assert identify(first, 1) == identify(second, 1) != before
