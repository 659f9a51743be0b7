"""The whole job on synthetic tissue: draw, train, classify and export."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from napari_histograph.errors import StorageError
from napari_histograph.files.atomic import whole_file
from napari_histograph.keywords import takes
from napari_histograph.models.card import ModelCard
from napari_histograph.progress import Progress
from napari_histograph.results.result import Call
from napari_histograph.settings import Runtime
from napari_histograph.slides.synthetic import sample_cohort, sample_slide, samples_folder
from napari_histograph.workflows.export import export
from napari_histograph.workflows.predict import predict
from napari_histograph.workflows.train import train

METHODS: dict[str, dict[str, Any]] = {
    "diffpool": {},
    "hcgcn": {"preset": "compact", "patch_size": 224, "tile_size": 32, "epochs": 6},
}
_MARKER = "SYNTHETIC.txt"
_EXPLANATION = """\
The images here were drawn by `histograph demo`. They are not real tissue, and the models are good
for nothing else. Running the demo again replaces the models and the results.
"""


@dataclass(frozen=True)
class Demo:
    model: Path
    result: Path
    picture: Path
    card: ModelCard
    call: Call


@takes(Runtime)
def demo(
    out: str | Path | None = None,
    *,
    methods: Sequence[str] = tuple(METHODS),
    progress: Progress | None = None,
    **options: Any,
) -> list[Demo]:
    """Run each method in `out`, or else in the cache. Only an earlier demo is ever replaced."""
    folder, progress = Path(out) if out else samples_folder(), progress or Progress()
    if not (folder / _MARKER).exists():
        if any((folder / method).exists() for method in METHODS):
            raise StorageError(f"{folder}: holds models or results of its own. Use a new folder.")
        with whole_file(folder / _MARKER) as temporary:
            temporary.write_text(_EXPLANATION, encoding="utf-8")
    cohort, slide = sample_cohort(folder, progress), sample_slide(folder)
    options |= {"overwrite": True, "progress": progress.without_epochs()}
    demos = []
    for method in methods:
        model, results = folder / method / "model", folder / method / "results"
        card = train(cohort, model, **METHODS[method], **options).card
        predicted = predict(model, slide, results, **options)
        if predicted.failures:
            raise predicted.failures[0]
        ((name, call),) = predicted.calls.items()
        export(results / name, "geojson", results / f"{name}.geojson", overwrite=True)
        picture = export(results / name, "png", results / f"{name}.png", overwrite=True)
        demos.append(Demo(model, results / name, picture, card, call))
    return demos
