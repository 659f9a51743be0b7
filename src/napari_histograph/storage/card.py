"""A model's description, which can be read without torch. It names no slide and no patient."""

from pathlib import Path

from napari_histograph.errors import ModelError
from napari_histograph.metrics import Scores
from napari_histograph.progress import Epoch
from napari_histograph.result import Provenance
from napari_histograph.settings import Recipe
from napari_histograph.storage.manifest import Manifest, read_manifest

CARD = "model.json"


class ModelCard(Manifest, frozen=True):
    """
    Attributes:
        settings: every one; `mpp` is the pixel size worked at, or None for photographs' own pixels.
        scores: on the validation slides, which also chose the epoch.
        caveats: what a reader of the scores must know.
    """

    format_version: int = 1
    histograph_version: str
    classes: tuple[str, ...]
    settings: Recipe
    features: Provenance
    feature_count: int
    evidence_scale: tuple[float, ...]
    training_slides: int
    scores: Scores | None
    caveats: tuple[str, ...]
    best_epoch: int
    history: tuple[Epoch, ...]

    def summary(self) -> list[str]:
        """The model in a few lines of plain text."""
        mpp, scores = self.settings.mpp, self.scores
        lines = [
            f"{self.settings.method}: {', '.join(self.classes)}",
            f"Trained on {self.training_slides} slides "
            + (f"at {mpp:.3g} µm per pixel" if mpp else "with no pixel size")
            + f"; epoch {self.best_epoch} of {len(self.history)} kept.",
        ]
        if scores:
            lines.append(
                f"On {scores.slides} validation slides: accuracy {scores.accuracy:.0%}, "
                f"macro-F1 {scores.macro_f1:.2f}, AUC {scores.auc:.2f}."
            )
        return [*lines, *self.caveats]


def read_card(folder: Path) -> ModelCard:
    return read_manifest(ModelCard, folder / CARD, ModelError)
