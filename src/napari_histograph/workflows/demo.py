"""The whole job on synthetic tissue: draw, train, classify and export."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from napari_histograph.errors import StorageError
from napari_histograph.files.atomic import whole_file
from napari_histograph.progress import Progress
from napari_histograph.result import Call
from napari_histograph.storage.card import ModelCard
from napari_histograph.workflows.export import export
from napari_histograph.workflows.predict import predict
from napari_histograph.workflows.samples import sample_cohort, sample_slide, samples_folder
from napari_histograph.workflows.train import train

_MARKER = "SYNTHETIC.txt"
_EXPLANATION = """\
The images here were drawn by `histograph demo`. They are not real tissue, and the model is good
for nothing else. Running the demo again replaces the model and the results.
"""


@dataclass(frozen=True)
class Demo:
    model: Path
    result: Path
    picture: Path
    card: ModelCard
    call: Call


def demo(
    out: str | Path | None = None, *, progress: Progress | None = None, **options: Any
) -> Demo:
    """Run in `out`, or else in the cache. Only an earlier demo's files are ever replaced."""
    folder, progress = Path(out) if out else samples_folder(), progress or Progress()
    model, results = folder / "model", folder / "results"
    if not (folder / _MARKER).exists():
        if model.exists() or results.exists():
            raise StorageError(f"{folder}: holds a model or results of its own. Use a new folder.")
        with whole_file(folder / _MARKER) as temporary:
            temporary.write_text(_EXPLANATION, encoding="utf-8")
    cohort, slide = sample_cohort(folder, progress), sample_slide(folder)
    trained = train(cohort, model, overwrite=True, progress=progress, **options)
    predicted = predict(model, slide, results, overwrite=True, progress=progress, **options)
    if predicted.failures:
        raise predicted.failures[0]
    ((name, call),) = predicted.calls.items()
    export(results / name, "geojson", results / f"{name}.geojson", overwrite=True)
    picture = export(results / name, "png", results / f"{name}.png", overwrite=True)
    return Demo(model, results / name, picture, trained.card, call)
