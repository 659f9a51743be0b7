"""Which files are slides, and what each is called in outputs."""

import os
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from napari_histograph.errors import SettingsError

READABLE = (".svs", ".tif", ".tiff", ".btf", ".tf8", ".png", ".jpg", ".jpeg", ".bmp")
# Found like any slide, so that each is refused by name and none drops out of a cohort unseen.
UNSUPPORTED = (".ndpi", ".scn", ".mrxs", ".bif", ".dcm", ".qptiff", ".kfb", ".vsi", ".czi")
_EXTENSION = re.compile(
    rf"(\.ome)?({'|'.join(map(re.escape, READABLE + UNSUPPORTED))})$", re.IGNORECASE
)


def tidy(text: str) -> str:
    """With single spaces, composed accents, and no characters that cannot be seen."""
    words = unicodedata.normalize("NFC", text).split()
    return " ".join("".join(filter(str.isprintable, word)) for word in words).strip()


def fold(text: str) -> str:
    """The form in which typed names are compared: one case, one spacing, one Unicode form."""
    return tidy(unicodedata.normalize("NFKC", text).casefold())


def stem(name: str) -> str:
    """A name without its slide extension. Any other dots stay: `S12.3` is a name."""
    return _EXTENSION.sub("", name)


def is_hidden(name: str) -> bool:
    return name.startswith(".") or name in ("__MACOSX", "@eaDir")


def slides_under(folder: Path) -> Iterator[Path]:
    """Every slide below a folder, in a fixed order. A linked folder is entered once."""

    def refuse(error: OSError) -> None:
        raise SettingsError(f"{error.filename}: cannot be listed ({error.strerror}).") from error

    seen = set()
    for parent, folders, names in os.walk(folder, onerror=refuse, followlinks=True):
        real = Path(parent).resolve()
        if real in seen:
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if not is_hidden(name))
        for name in sorted(names):
            if not is_hidden(name) and _EXTENSION.search(name):
                yield Path(parent, name)


def find_slides(sources: str | Path | Iterable[str | Path]) -> list[Path]:
    """The given files, and the slides below the given folders, each once."""
    found: dict[Path, None] = {}
    for source in map(Path, [sources] if isinstance(sources, str | Path) else sources):
        paths = list(slides_under(source)) if source.is_dir() else [source]
        if not paths:
            raise SettingsError(f"{source}: holds no slides ({', '.join(READABLE)}).")
        found |= dict.fromkeys(Path(os.path.normpath(path.absolute())) for path in paths)
    if not found:
        raise SettingsError("No slides were given.")
    return list(found)


def unique_names(paths: Sequence[Path]) -> list[str]:
    """Each slide's stem. Where stems clash, its folder is put in front, then a number behind."""
    stems = [stem(path.name).rstrip(". ") or path.name for path in paths]
    counts = Counter(map(fold, stems))
    taken = {name for name, count in counts.items() if count == 1}
    names = []
    for path, name in zip(paths, stems, strict=True):
        if counts[fold(name)] > 1:
            name = base = f"{path.parent.name}_{name}"
            number = 1
            while fold(name) in taken:
                number += 1
                name = f"{base}_{number}"
            taken.add(fold(name))
        names.append(name)
    return names
