"""Which of a cohort's slides a model learns from, and which validate it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property


@dataclass(frozen=True)
class Split:
    """Slides are indices into the cohort. Their order here is the order that training sees.

    Attributes:
        slides: those that may be learnt from.
        folds: for each network of an ensemble, those of `slides` that it is validated on instead.
        seed: of the training too.
    """

    slides: Sequence[int]
    folds: Sequence[Sequence[int]] = ((),)
    seed: int = 0

    @property
    def validation(self) -> list[int]:
        return [index for fold in self.folds for index in fold]

    @cached_property
    def training_sets(self) -> list[list[int]]:
        """What each network is trained on."""
        return [[n for n in self.slides if n not in held] for held in map(set, self.folds)]

    @property
    def training(self) -> list[int]:
        """What any network is trained on."""
        used = set().union(*self.training_sets)
        return [index for index in self.slides if index in used]
