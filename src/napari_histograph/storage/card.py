"""A model's description, which can be read without torch. It names no slide and no patient."""

from pathlib import Path

from pydantic import BaseModel

from napari_histograph.errors import ModelError
from napari_histograph.files.identity import digest
from napari_histograph.metrics import Scores
from napari_histograph.progress import Epoch
from napari_histograph.result import Provenance
from napari_histograph.settings import Recipe
from napari_histograph.storage.manifest import Manifest, read_manifest

CARD = "model.json"


class GraphFacts(BaseModel, frozen=True):
    """`evidence_scale` is, for each class, the evidence that is drawn at full strength."""

    features: Provenance
    feature_count: int
    evidence_scale: tuple[float, ...]


class TileFacts(BaseModel, frozen=True):
    """A field's long and short side in working pixels, and the class for "nothing found"."""

    field: tuple[float, float]
    normal_class: str | None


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
    facts: GraphFacts | TileFacts
    training_slides: int
    scores: Scores | None
    caveats: tuple[str, ...]
    best_epoch: int
    history: tuple[Epoch, ...]

    @property
    def identity(self) -> str:
        # Only what the file holds, so that a setting added by a later release changes no identity.
        recorded = self.model_dump(include={"classes", "settings", "facts"}, exclude_unset=True)
        return digest(self.checksum, recorded)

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
            lines.append(f"On {scores.slides} validation slides: {scores.summary()}.")
        return [*lines, *self.caveats]


def read_card(folder: Path) -> ModelCard:
    return read_manifest(ModelCard, folder / CARD, ModelError)
