"""Classes that can be told apart by how their slides were scanned."""

from collections import Counter
from collections.abc import Iterator, Sequence

# The share of a class, less the share of all other slides, that has the class's typical values.
_TELLING = 0.8
# Pixel sizes closer than this are one magnification.
_SAME_SIZE = 1.1


def coinciding(labels: Sequence[str], values: Sequence[str]) -> Iterator[tuple[str, list[str]]]:
    """Each class that the values nearly give away, with the values that are typical of it."""
    classes = sorted(set(labels))
    for label in classes[: 1 if len(classes) == 2 else None]:
        own = Counter(value for value, other in zip(values, labels, strict=True) if other == label)
        rest = Counter(values) - own
        if min(own.total(), rest.total()) > 1:
            leads = {value: own[value] / own.total() - rest[value] / rest.total() for value in own}
            typical = sorted(value for value in own if leads[value] > 0)
            if sum(leads[value] for value in typical) >= _TELLING - 1e-9:
                yield label, typical


def size_names(sizes: Sequence[float | None]) -> list[str]:
    """A name for each pixel size, which those of one magnification share."""
    names: dict[float | None, str] = {None: "unknown"}
    first = 0.0
    for size in sorted(filter(None, sizes)):
        first = size if size > first * _SAME_SIZE else first
        names[size] = f"{first:.2g} µm"
    return [names[size] for size in sizes]
