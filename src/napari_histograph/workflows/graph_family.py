"""Training and calling with the methods that pool patch features."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from napari_histograph.errors import SettingsError
from napari_histograph.imaging.grid import Integers
from napari_histograph.imaging.slide import Slide, SlideInfo
from napari_histograph.methods.bags import Bag, BagStore
from napari_histograph.methods.pooling import Ensemble, explain, network_device
from napari_histograph.methods.pooling_lesson import PoolingLesson
from napari_histograph.metrics.evaluation import Cost
from napari_histograph.nn.cost import cost_of
from napari_histograph.progress import Progress
from napari_histograph.result import FeatureSet, PartialFeatures, Result
from napari_histograph.settings import Extraction, GraphSettings, Runtime
from napari_histograph.storage.card import GraphFacts, ModelCard
from napari_histograph.storage.examples import Examples
from napari_histograph.storage.model import load_weights
from napari_histograph.training.lesson import Split, Verdicts
from napari_histograph.workflows.describer import Describer
from napari_histograph.workflows.extract import with_graph
from napari_histograph.workflows.family import Called, Trainer, Verdict, normal_index
from napari_histograph.workflows.inspection import Inspection
from napari_histograph.workflows.preview import Preview

_EXAMPLES = 20_000
_SLOW_GRAPH = 4000  # Patches.


@dataclass(frozen=True)
class _Shown:
    """The patches of a training slide that may be shown as examples."""

    slide: SlideInfo
    coords: Integers
    size: int
    features: NDArray[np.float32]

    @classmethod
    def of(cls, result: Result, count: int) -> "_Shown":
        assert result.features is not None
        grid, chosen = result.grid, np.random.default_rng(0).permutation(len(result.grid))[:count]
        return cls(result.slide, grid.coords[chosen], grid.size, result.features.values[chosen])


class GraphTrainer:
    stage = "Extracting features"

    def __init__(self, found: Inspection, scratch: Path) -> None:
        settings = found.settings
        if settings.start_from:
            raise SettingsError(f"{settings.method} cannot start from an earlier model.")
        normal_index(list(found.cohort.classes), settings.normal_class)  # A wrong name fails now.
        self._encoder = Describer.for_cohort(found)
        self._bags = BagStore(scratch, network_device(self._encoder.device))
        self._shown: list[_Shown] = []
        self._shown_of_each = _EXAMPLES // len(found.cohort.cases) + 1
        self.recipe = self._encoder.recipe
        self.inputs: object = self._encoder.provenance.model_dump()

    def add(self, slide: Slide, result: Result, progress: Progress) -> Result:
        result = self._encoder.describe(slide, result, progress)
        result = with_graph(result, self.recipe, self._encoder.device, progress.silent())
        self._bags.append(Bag.of(result, self.recipe))
        self._shown.append(_Shown.of(result, self._shown_of_each))
        return result

    def share(self, other: Trainer) -> bool:
        decisive = {*Extraction.model_fields, *GraphSettings.model_fields, "root_features"}
        if not isinstance(other, GraphTrainer) or (
            (self.recipe.model_dump(include=decisive), self.inputs, self._bags.device)
            != (other.recipe.model_dump(include=decisive), other.inputs, other._bags.device)
        ):
            return False
        self._bags, self._shown = other._bags, other._shown
        return True

    def examples(self, split: Split) -> Examples:
        slides, places, features = [], [], []
        for number, index in enumerate(split.training):
            shown, label = self._shown[index], split.classes[split.labels[index]]
            slides.append((str(shown.slide.path), shown.slide.fingerprint, label))
            places += [(number, x, y, shown.size) for x, y in shown.coords.tolist()]
            features.append(shown.features)
        return Examples(slides, np.array(places), np.concatenate(features))

    def lesson(self, split: Split, progress: Progress) -> PoolingLesson:
        normal = normal_index(split.classes, self.recipe.normal_class)
        normals = [] if normal is None else [normal]
        if not (normals or self.recipe.normal_class) and len(split.classes) == 2:
            normals = [0, 1]  # Names such as "N0" and "N1" do not say which is which.
        self._lesson = PoolingLesson(self._bags, split, self.recipe, normals, progress)
        return self._lesson

    def test(self, slides: Sequence[int], progress: Progress) -> Verdicts:
        return self._lesson.test(slides, progress)

    def cost(self) -> Cost:
        middling = int(np.argsort(self._bags.sizes)[len(self._shown) // 2])
        return Cost(*cost_of(self._lesson.network, self._bags[middling]))

    def facts(self) -> GraphFacts:
        return GraphFacts(
            features=self._encoder.provenance,
            feature_count=self._bags[0].features.shape[1],
            networks=len(self._lesson.network),
            evidence_scale=tuple(self._lesson.evidence_scale()),
        )


class GraphCaller:
    def __init__(self, folder: Path, card: ModelCard, facts: GraphFacts, runtime: Runtime) -> None:
        self._recipe, self._facts = card.settings, facts
        network = Ensemble(card.settings, facts.feature_count, len(card.classes), facts.networks)
        self.familiarity = load_weights(network, folder, card)
        self._encoder = Describer.for_model(card.settings, facts, runtime)
        self._network = network.to(network_device(self._encoder.device)).eval()

    def key(self, result: Result) -> str:
        return self._encoder.key(result)

    def call(
        self,
        slide: Slide,
        result: Result,
        progress: Progress,
        later: Progress,
        preview: Preview[Called],
    ) -> Called:
        # The search for look-alikes is most of a call's cost, so a preview goes without it.
        quick = self._recipe.model_copy(update={"graph": "spatial"})

        def so_far(features: PartialFeatures) -> Called:
            found = FeatureSet(features.values[features.done], self._encoder.provenance)
            part = replace(result.of_patches(features.done), features=found)
            return self._judge(part, quick, progress.silent())

        def arrived(features: PartialFeatures) -> None:
            preview.offer(lambda: so_far(features))

        described = self._encoder.describe(slide, result, progress, arrived)
        if len(result.grid) > _SLOW_GRAPH:
            preview.offer(lambda: self._judge(described, quick, progress.silent()), now=True)
        return self._judge(described, self._recipe, later)

    def _judge(self, result: Result, settings: GraphSettings, progress: Progress) -> Called:
        result = with_graph(result, settings, self._encoder.device, progress)
        progress.report("Classifying", 0)
        chances, explanation = explain(
            self._network, Bag.of(result, self._recipe), self._facts.evidence_scale, progress
        )
        verdict = Verdict(chances.tolist(), int(chances.argmax()))
        return replace(result, explanation=explanation), verdict
