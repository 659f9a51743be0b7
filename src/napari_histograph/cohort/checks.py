"""What a cohort's labels and headers say against training on it, and what is worth knowing."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from napari_histograph.cohort.checked import CheckedCohort
from napari_histograph.errors import CohortError
from napari_histograph.features.files.layouts import FeatureSpec, mixed_scales
from napari_histograph.features.preprocessing import needs_pixels

# The share of a class, less the share of all other slides, that has the class's typical values.
_TELLING = 0.8
# Pixel sizes closer than this are one magnification.
_SAME_SIZE = 1.1


def require_trainable(cohort: CheckedCohort) -> CheckedCohort:
    if obstacle := next(obstacles(cohort), None):
        raise CohortError(obstacle)
    return cohort


def obstacles(cohort: CheckedCohort) -> Iterator[str]:
    """What makes training impossible."""
    if len(cohort.classes) < 2:
        found = f"only one class, {cohort.records[0].label}" if cohort.records else "no slide"
        cause = f" Left out, for example: {cohort.left_out[-1]}" if cohort.left_out else ""
        yield f"{cohort.source}: has {found} to train on; two classes are needed.{cause}"
    headers = [record.header for record in cohort.records]
    if usual := cohort.feature_spec:
        yield from _feature_obstacles(cohort, usual)
    elif unknown := [h.path for h in headers if not h.mpp and (cohort.settings.mpp or h.scanned)]:
        yield (
            f"{len(unknown)} of {len(headers)} slides lack a pixel size: {unknown[0]}, for "
            'one. Give it in µm ("Pixel size if missing", --slide-mpp, or a column mpp).'
        )


def _feature_obstacles(cohort: CheckedCohort, usual: FeatureSpec) -> Iterator[str]:
    if cohort.settings.votes:
        yield f"{cohort.source}: {needs_pixels(cohort.settings.method)}"
    for record in cohort.records:
        if record.feature_spec is None:
            yield f"{record.slide}: is a slide among feature files. Give only one or the other."
        elif differences := record.feature_spec.differences(usual):
            yield (
                f"{record.slide}: its features were not made as the others were: "
                f"{differences}. Extract all of them in one way, or leave it out."
            )


def weaknesses(cohort: CheckedCohort) -> Iterator[str]:
    """What training survives, but the user should put right."""
    same_image = defaultdict(list)
    for record, image in zip(cohort.records, cohort.images, strict=True):
        same_image[image].append(record)
        if record.mpp and len(set(size_names([record.mpp, record.header.mpp]))) > 1:
            yield (
                f"{record.slide}: the sheet gives a pixel size of {record.mpp:.3g} µm, but the "
                f"file gives {record.header.mpp:.3g}. The file's is used."
            )
    for same in (records for records in same_image.values() if len(records) > 1):
        listed = " and ".join(f"{record.slide} ({record.label})" for record in same)
        yield f"{listed} are the same image. They are kept on one side of the split."
    for label, slides in cohort.classes.items():
        if 1 in (slides, cohort.patients(label)):
            yield f"{label} has only one patient: it is trained on, but cannot be scored."
    yield from mixed_scales(
        [(r.slide, r.feature_spec, r.header.mpp) for r in cohort.records if r.feature_spec]
    )
    for label, what, values in confounds(cohort):
        yield (
            f"The class {label} coincides with a {what} ({', '.join(values)}). A model may "
            f"learn the {what} instead of the disease, and still score well. Add slides that "
            "break the link."
        )


def confounds(cohort: CheckedCohort) -> Iterator[tuple[str, str, list[str]]]:
    """Each class that goes with a scanner or a pixel size, and with which."""
    for what, values in (
        ("scanner", [record.header.scanner for record in cohort.records]),
        ("pixel size", size_names([record.header.mpp for record in cohort.records])),
    ):
        for label, typical in coinciding([record.label for record in cohort.records], values):
            yield label, what, typical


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


def notes(cohort: CheckedCohort) -> Iterator[str]:
    """What is worth knowing, but is no fault."""
    yield from _scale_notes(cohort)
    if used := [f"{header!r} for the {role}" for role, header in cohort.columns.items()]:
        yield f"Columns used: {', '.join(used)}."
    yield from cohort.notes
    if not cohort.patients_known:
        yield cohort.patient_caveat
    yield from cohort.settings.warnings()


def _scale_notes(cohort: CheckedCohort) -> Iterator[str]:
    headers = [record.header for record in cohort.records]
    if spec := cohort.feature_spec:
        yield f"These are feature files: {spec.summary()}. Settings of extraction do not apply."
        if unplaced := sum(not header.positioned for header in headers):
            yield f"{unplaced} give no positions, so all graphs join look-alike patches alone."
        return
    if sizes := Counter(size_names(sorted(header.mpp for header in headers if header.mpp))):
        mixed, same = f"Pixel sizes are mixed: {_counted(sizes)}", f"Pixels are {min(sizes)}"
        said = mixed if len(sizes) > 1 else same
        yield f"{said}. All are worked on at {cohort.settings.mpp:.3g} µm."
    else:
        yield "No slide gives a pixel size. Photographs are worked on in their own pixels."
    if len(scanners := Counter(header.scanner for header in headers)) > 1:
        yield f"Scanners or file types are mixed: {_counted(scanners)}."


def _counted(counts: Counter[str]) -> str:
    return ", ".join(f"{name} ({plural(count, 'slide')})" for name, count in counts.items())


def plural(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"
