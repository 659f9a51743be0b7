"""A reviewer's decisions, as a sheet that training takes."""

from pathlib import Path

from napari_histograph.errors import OccupiedError, SlideError, StorageError
from napari_histograph.features.moved_slides import whereabouts
from napari_histograph.files.discovery import fold_case
from napari_histograph.files.tables import write_table
from napari_histograph.results.storage import reviews
from napari_histograph.results.storage.result_folder import read_record
from napari_histograph.results.storage.worklist import worklist

_REPLACED = "is no longer the slide that was reviewed, so it gets no label."


def write_labels(results: Path, path: Path, overwrite: bool) -> list[SlideError]:
    """The accepted and overridden slides. Returns any that were left out."""
    found = worklist(results)
    if found.problems:  # The sheet would lack a decision, and not say so.
        raise StorageError(found.problems[0])
    rows, left_out, patients = [], [], reviews.patients_in(results)
    for item in sorted(found.items, key=lambda item: fold_case(item.folder.name)):
        if (said := item.decision) and said.label:
            if (slide := whereabouts(item.slide, results)) is None:
                left_out.append(SlideError(item.slide.path, _REPLACED))
                continue
            facts = [said.status, said.note, said.time.isoformat()]
            facts += [said.prediction, "; ".join(said.flags), said.model]
            patient = patients.get(read_record(item.folder).slide.fingerprint)
            rows.append([str(slide), said.label, patient, item.slide.mpp, *facts])
    if not rows:
        none = f"{results}: has no slide that was accepted or overridden."
        raise StorageError(" ".join(map(str, left_out)) or none)
    if path.exists() and not overwrite:
        raise OccupiedError(path, "exists")
    header = ["slide", "label", "patient", "mpp", "decision", "note", "time"]
    write_table(path, [*header, "model_call", "model_flags", "model"], rows)
    return left_out
