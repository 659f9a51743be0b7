"""What people have said of a slide. It is kept beside the model's call, and never replaces it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import TYPE_CHECKING, Literal

from pydantic import BaseModel

if TYPE_CHECKING:  # Predicting needs no shapely.
    from napari_histograph.annotations.annotation import Annotation

Status = Literal["accepted", "overridden", "deferred", "noted"]


class Decision(BaseModel, frozen=True):
    """
    Attributes:
        label: the reviewer's, or None if the slide was deferred or only given a note.
        prediction, flags, model, key: of the call that the reviewer was looking at.
        fingerprint: the slide's.
    """

    status: Status
    label: str | None
    note: str
    time: datetime
    prediction: str
    flags: tuple[str, ...]
    model: str
    key: str
    fingerprint: str

    def is_on(self, model: str, prediction: str) -> bool:
        """Whether this is still the call that the reviewer saw."""
        return (self.model, self.prediction) == (model, prediction)

    def summary(self) -> str:
        return f"{self.status}: {self.label}" if self.label else self.status


@dataclass(frozen=True)
class Review:
    """`decisions` are oldest first. Clusters are named by level and number, each from 1."""

    decisions: tuple[Decision, ...] = ()
    annotations: tuple["Annotation", ...] = ()
    cluster_names: Mapping[tuple[int, int], str] = field(default_factory=dict)

    @property
    def decision(self) -> Decision | None:
        """The one that stands."""
        return self.decisions[-1] if self.decisions else None

    def cluster_title(self, level: int, cluster: int) -> str:
        name = self.cluster_names.get((level, cluster))
        return f"{cluster} ({name})" if name else str(cluster)
