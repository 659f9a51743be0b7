"""Which files are slides, and what each is called in outputs."""

import os
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from napari_histograph.errors import SettingsError
from napari_histograph.files.dicom import group_series, is_dicom
from napari_histograph.files.feature_arrays import HDF5, holds_something_else

VENDORS = (".ndpi", ".scn", ".mrxs", ".bif", ".dcm", ".dicom", ".kfb")
READABLE = (
    *(".svs", ".tif", ".tiff", ".btf", ".tf8", ".qptiff", ".zarr", *VENDORS),
    *(".png", ".jpg", ".jpeg", ".jfif", ".bmp", ".webp"),
)
# Found like any slide, so that each is refused by name and none drops out of a cohort unseen.
UNSUPPORTED = (".vsi", ".czi", ".isyntax", ".vms", ".svslide", ".nd2", ".lif", ".jp2", ".heic")
# Of two files for one slide, the earlier kind is the likelier to give positions.
FEATURE_FILES = (".h5", ".hdf5", ".pt", ".npy")
_CLAM_FEATURES, _CLAM_OTHERS = {"h5_files", "pt_files"}, {"masks", "patches", "stitches"}
NO_SLIDES = f"holds no slides ({', '.join(READABLE)}) and no feature files (.h5, .pt, .npy)"
_EXTENSION = re.compile(
    rf"(\.ome)?({'|'.join(map(re.escape, READABLE + UNSUPPORTED + FEATURE_FILES))})$", re.IGNORECASE
)


def tidy(text: str) -> str:
    """With single spaces, composed accents, and no characters that cannot be seen."""
    words = unicodedata.normalize("NFC", text).split()
    return " ".join("".join(filter(str.isprintable, word)) for word in words).strip()


def fold_case(text: str) -> str:
    """The form in which typed names are compared: one case, one spacing, one Unicode form."""
    return tidy(unicodedata.normalize("NFKC", text).casefold())


def stem(name: str) -> str:
    """A name without its slide extension. Any other dots stay: `S12.3` is a name."""
    return _EXTENSION.sub("", name)


def is_hidden(name: str) -> bool:
    return name.startswith(".") or name in ("__MACOSX", "@eaDir")


def is_zarr(path: Path) -> bool:
    return path.suffix.lower() == ".zarr" and path.is_dir()


def is_feature_file(path: Path) -> bool:
    return path.suffix.lower() in FEATURE_FILES


def is_slide_folder(path: Path) -> bool:
    """Whether a folder is one slide: an OME-Zarr, or a DICOM series with no other slide."""
    return is_zarr(path) or (path.is_dir() and _slides_in(path, *_listing(path)) == [path])


def own_path(path: Path) -> Path:
    """The one path that stands for a slide. Any file of a DICOM series means the whole series."""
    if not (path.is_file() and is_dicom(path)):
        return path
    return path.parent if is_slide_folder(path.parent) else members(path)[0]


def members(path: Path) -> list[Path]:
    """The files that a slide is stored in."""
    if is_zarr(path):
        return _files_under(path)
    if path.suffix.lower() == ".mrxs":
        return [path, *_files_under(path.with_suffix(""))]
    if not (path.is_dir() or is_dicom(path)):
        return [path]
    folder = path if path.is_dir() else path.parent
    series = group_series(filter(is_dicom, map(folder.joinpath, _listing(folder)[1])))
    return next((files for files in series if path == folder or path in files), [path])


def _files_under(folder: Path) -> list[Path]:
    """Without what a file browser leaves there. zarr's own names start with `.z`."""
    return sorted(
        Path(parent, name)
        for parent, _, names in os.walk(folder)
        for name in names
        if name.startswith(".z") or not (is_hidden(name) or name == "Thumbs.db")
    )


def _listing(folder: Path) -> tuple[list[str], list[str]]:
    _, folders, names = next(os.walk(folder), ("", [], []))
    return _visible(folders), _visible(names)


def _visible(names: list[str]) -> list[str]:
    return sorted(name for name in names if not is_hidden(name))


def _slides_in(parent: Path, folders: list[str], names: list[str]) -> list[Path]:
    """Those directly in a folder; or the folder itself, if it is one DICOM series."""
    paths = [parent / name for name in names]
    dicom = set(filter(is_dicom, paths))
    others = [path for path in paths if path not in dicom and _EXTENSION.search(path.name)]
    series = group_series(dicom)
    if len(series) == 1 and len(dicom) > 1 and not folders and all(map(is_feature_file, others)):
        return [parent]
    return sorted([*others, *(files[0] for files in series)])


def slides_under(folder: Path) -> list[Path]:
    """Every slide in or below a folder, in a fixed order; if it has none, every feature file."""
    found = list(_walk(folder))
    slides = [path for path in found if not is_feature_file(path)]
    if slides and not _are_stamp_thumbnails(slides):
        return slides
    return _one_for_each_slide(list(filter(is_feature_file, found)))


def _one_for_each_slide(files: list[Path]) -> list[Path]:
    """CLAM saves each slide twice, and people keep weights and labels beside their features."""
    forms = defaultdict(list)
    for path in sorted(files, key=lambda path: FEATURE_FILES.index(path.suffix.lower())):
        place = (part for part in path.parent.parts if part not in _CLAM_FEATURES)
        forms[*place, path.stem].append(path)
    kept = set()
    for same in forms.values():
        lone_hdf5 = len(same) == 1 and same[0].suffix.lower() in HDF5
        kept.add(next((path for path in same if lone_hdf5 or not holds_something_else(path)), None))
    return [path for path in files if path in kept]


def _are_stamp_thumbnails(pictures: list[Path]) -> bool:
    """STAMP leaves a JPEG of the tiles that it rejected beside each of its files."""
    if any(path.suffix != ".jpg" for path in pictures):
        return False
    for beside in filter(Path.is_file, (path.with_suffix(".h5") for path in pictures)):
        import h5py

        with suppress(OSError), h5py.File(beside, "r") as file:
            return "feats" in file
    return False


def _walk(folder: Path) -> Iterator[Path]:
    """Slides and feature files. A linked folder is entered once."""

    def refuse(error: OSError) -> None:
        raise SettingsError(f"{error.filename}: cannot be listed ({error.strerror}).") from error

    seen = set()
    for parent, folders, names in os.walk(folder, onerror=refuse, followlinks=True):
        real = Path(parent).resolve()
        if real in seen:
            folders.clear()
            continue
        seen.add(real)
        if is_zarr(Path(parent)):
            folders.clear()
            yield Path(parent)
            continue
        companions = {Path(name).stem for name in names if name.lower().endswith(".mrxs")}
        if _CLAM_FEATURES.intersection(folders):
            companions |= _CLAM_OTHERS
        folders[:] = [name for name in _visible(folders) if name not in companions]
        yield from _slides_in(Path(parent), folders, _visible(names))


def find_slides(sources: str | Path | Iterable[str | Path]) -> list[Path]:
    """The given files, and the slides below the given folders, each once."""
    found: dict[Path, None] = {}
    for source in map(Path, [sources] if isinstance(sources, str | Path) else sources):
        paths = slides_under(source) if source.is_dir() else [own_path(source.absolute())]
        if not paths:
            raise SettingsError(f"{source}: {NO_SLIDES}.")
        found |= dict.fromkeys(Path(os.path.normpath(path.absolute())) for path in paths)
    if not found:
        raise SettingsError("No slides were given.")
    return list(found)


def unique_names(paths: Sequence[Path]) -> list[str]:
    """Each slide's stem. Where stems clash, its folder is put in front, then a number behind."""
    stems = [stem(path.name).rstrip(". ") or path.name for path in paths]
    counts = Counter(map(fold_case, stems))
    taken = {name for name, count in counts.items() if count == 1}
    names = []
    for path, name in zip(paths, stems, strict=True):
        if counts[fold_case(name)] > 1:
            name = base = f"{path.parent.name}_{name}"
            number = 1
            while fold_case(name) in taken:
                number += 1
                name = f"{base}_{number}"
            taken.add(fold_case(name))
        names.append(name)
    return names
