"""A model's description, which can be read without torch. It names no slide and no patient."""

from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BaseModel, Field, model_validator

from napari_histograph.errors import ModelError
from napari_histograph.files.discovery import fold_case
from napari_histograph.files.identity import digest
from napari_histograph.files.manifest import Manifest, read_versioned
from napari_histograph.progress import Epoch
from napari_histograph.results.result import Provenance, normal_by_name
from napari_histograph.settings import GlassHandling, TrainConfig
from napari_histograph.training.metrics import Scores

CARD = "model.json"
_Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
_Side = Annotated[float, Field(ge=1, le=2**16)]


class RecordedConfig(TrainConfig):
    """A setting that a card lacks is as it was before there was such a setting."""

    glass: GlassHandling = "kept"


class GraphMetadata(BaseModel, frozen=True):
    """`evidence_scale` is, for each class, the evidence that is drawn at full strength."""

    features: Provenance
    feature_count: int = Field(ge=1, le=2**16)
    networks: int = Field(ge=1, le=16)
    evidence_scale: tuple[_Positive, ...]


class TileMetadata(BaseModel, frozen=True):
    """A field's long and short side in working pixels, and the class that fusion passes over."""

    field: tuple[_Side, _Side]
    normal_class: str | None


def _normal_of_version_1(saved: dict[str, Any]) -> str | None:
    if isinstance(facts := saved.get("facts"), TileMetadata):
        return facts.normal_class
    named = fold_case(saved["settings"].normal_class or "") if "settings" in saved else ""
    classes = {fold_case(label): label for label in saved.get("classes", ())}
    return classes.get(named) if named else normal_by_name(saved)


class ModelCard(Manifest, frozen=True):
    """
    Attributes:
        settings: every one; `mpp` is the pixel size worked at, or None for photographs' own pixels.
        scores: on the validation slides, which also chose the epoch.
        caveats: what a reader of the scores must know.
        temperature: what the logits were divided by. It is already in the weights.
        normal: the class that means nothing was found, and `normal_source` how that is known.
        thresholds: the call is the class whose probability is the most times its threshold.
        at_chance: whether luck explains its scores.
        seen: a hash of each slide that it learnt from, so that none is taken for a test.
    """

    format_version: int = 2
    histograph_version: str
    classes: tuple[str, ...] = Field(min_length=2)
    settings: RecordedConfig
    facts: GraphMetadata | TileMetadata
    training_slides: int
    scores: Scores | None
    caveats: tuple[str, ...]
    temperature: _Positive
    normal: str | None = Field(default_factory=_normal_of_version_1)
    normal_source: str = "by its name"
    thresholds: tuple[_Positive, ...] = ()
    at_chance: bool = False
    seen: tuple[str, ...]
    best_epoch: int
    history: tuple[Epoch, ...]

    @model_validator(mode="after")
    def _agrees_with_itself(self) -> Self:
        if isinstance(facts := self.facts, GraphMetadata):
            agrees = not self.settings.votes and len(facts.evidence_scale) == len(self.classes)
        else:
            agrees = self.settings.votes and facts.normal_class in (None, *self.classes)
        agrees &= self.normal in (None, *self.classes)
        agrees &= len(self.thresholds) in (0, len(self.classes))
        if not agrees or len(set(self.classes)) < len(self.classes):
            raise ValueError("its classes, method and facts disagree")
        return self

    @property
    def identity(self) -> str:
        # Only what the file holds, so that a setting added by a later release changes no identity.
        recorded = self.model_dump(
            include={"classes", "settings", "facts", "normal", "thresholds"}, exclude_unset=True
        )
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
        if self.normal:
            lines.append(f"Normal class: {self.normal} ({self.normal_source}).")
        if len(set(self.thresholds)) > 1:
            shares = ", ".join(map("{} {:.0%}".format, self.classes, self.thresholds))
            lines.append(
                "Probabilities allow for how common each class was. So that rare ones are not "
                f"missed, the call is the class furthest above its threshold: {shares}."
            )
        if scores:
            whose = f" (patients: {scores.patients})" if scores.patients else ""
            lines.append(f"On {scores.slides} validation slides{whose}: {scores.summary()}.")
        return [*lines, *self.caveats]


def read_card(folder: Path) -> ModelCard:
    return read_versioned(ModelCard, folder / CARD, ModelError)
