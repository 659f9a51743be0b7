"""Training and calling with the methods that pool patch features."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import cast

import numpy as np
import torch

from napari_histograph.cohort.checked import CheckedCohort, CheckedRecord, PatchSample
from napari_histograph.errors import SettingsError
from napari_histograph.features import extractor
from napari_histograph.features.appearance import feature_appearance
from napari_histograph.features.encoders.device import network_device, pick_device
from napari_histograph.features.encoders.encoder import make_encoder
from napari_histograph.features.sources import Source
from napari_histograph.files.cache import Spill
from napari_histograph.methods.linear.exemplars import SHORTLIST
from napari_histograph.methods.linear.start import LinearStart
from napari_histograph.methods.method import Called, FittedModel, Method, SlideScores
from napari_histograph.methods.pooling.bags import Bag, BagStore
from napari_histograph.methods.pooling.ensemble import Ensemble, explain
from napari_histograph.methods.pooling.training import MOST_SEEN_WHOLE, PoolingModule
from napari_histograph.models.card import GraphMetadata, ModelCard
from napari_histograph.models.normal_class import candidates
from napari_histograph.models.weights import load_weights
from napari_histograph.progress import Preview, Progress
from napari_histograph.results.result import FeatureSet, PartialFeatures, Provenance, Result
from napari_histograph.settings import Extraction, GraphSettings, Runtime, TrainConfig
from napari_histograph.training.module import TrainingModule, cost_of
from napari_histograph.training.split import Split
from napari_histograph.training.task import Classification, Predictions

_EXAMPLES, _SLIDES_FOR_SCALE = 20_000, 16
_SLOW_GRAPH = 4000  # Patches.


def _settled(cohort: CheckedCohort) -> tuple[TrainConfig, Provenance]:
    """Feature files settle the extraction, whatever the settings say."""
    settings, spec = cohort.settings, cohort.feature_spec
    if spec is None:
        provenance = make_encoder(settings, settings).provenance
        return settings.config(encoding=provenance.encoding), provenance
    stated = extractor.settings_of(spec)
    if not all(record.header.positioned for record in cohort.records):
        stated["graph"] = "feature"  # For all, or the kind of graph could tell the class.
    return settings.config(**stated), extractor.provenance_of(spec)


class PoolingMethod:
    stage = "Extracting features"

    def __init__(self, cohort: CheckedCohort, spill: Spill) -> None:
        settings = cohort.settings
        if settings.start_from:
            raise SettingsError(f"{settings.method} cannot start from an earlier model.")
        self.config, self._provenance = _settled(cohort)
        self._extractor = extractor.FeatureExtractor(self.config, settings, self._provenance)
        self._device = pick_device(settings.device)
        self._bags = BagStore(spill, network_device(self._device))
        self._sampled = _EXAMPLES // len(cohort.records) + 1
        self.inputs: object = self._provenance.model_dump()

    def add(
        self, record: CheckedRecord, source: Source, result: Result, progress: Progress
    ) -> CheckedRecord:
        result = self._extractor.extract(source, result, progress)
        result = extractor.with_graph(result, self.config, self._device, progress.silent())
        self._bags.append(Bag.of(result, self.config))
        assert result.features is not None
        grid, rows = result.grid, np.random.default_rng(0).permutation(len(result.grid))
        rows = rows[: self._sampled]
        sample = PatchSample(grid.coords[rows], grid.size, result.features.values[rows])
        appearance = record.appearance | feature_appearance(result)
        return replace(record, sample=sample, appearance=appearance)

    def share(self, other: Method) -> bool:
        decisive = {*Extraction.model_fields, *GraphSettings.model_fields, "root_features"}
        if not isinstance(other, PoolingMethod) or (
            (self.config.model_dump(include=decisive), self.inputs, self._bags.device)
            != (other.config.model_dump(include=decisive), other.inputs, other._bags.device)
        ):
            return False
        self._bags = other._bags
        return True

    def start(self, task: Classification, split: Split, progress: Progress) -> LinearStart:
        normals = candidates(task.classes, self.config.normal_class)
        exemplars = max(self._bags.sizes) > SHORTLIST
        return LinearStart(self._bags.features, task, split, normals, progress, exemplars)

    def module(self, start: LinearStart, progress: Progress) -> PoolingModule:
        return PoolingModule(self._bags, start, self.config, progress)

    def fitted(
        self, module: TrainingModule, task: Classification, records: Sequence[CheckedRecord]
    ) -> FittedModel:
        network, bags = cast(Ensemble, module.network), self._bags

        @torch.no_grad()
        def predict(slides: Sequence[int], progress: Progress) -> Predictions:
            logits = torch.cat([network(bag) for bag in bags.batches(slides, progress)])
            return Predictions.of(logits.cpu().double())

        def metadata() -> GraphMetadata:
            slides, labels = module.split.training, range(task.outputs)
            own = [[index for index in slides if task.labels[index] == label] for label in labels]
            return GraphMetadata(
                features=self._provenance,
                feature_count=bags.width,
                networks=len(network),
                evidence_scale=tuple(map(partial(_evidence_scale, network, bags), labels, own)),
            )

        middling = int(np.argsort(bags.sizes)[len(bags.sizes) // 2])
        return FittedModel(network, predict, lambda: cost_of(network, bags[middling]), metadata)


def _evidence_scale(network: Ensemble, bags: BagStore, label: int, own: list[int]) -> float:
    """The usual strength of a class's evidence on its own training slides."""
    strengths = []
    for index in own[:: len(own) // _SLIDES_FOR_SCALE + 1]:
        # A stop waits for this, and on large slides all the networks would take minutes.
        count = 1 if bags.sizes[index] > MOST_SEEN_WHOLE else None
        support = network.reasons(bags[index], Progress(), count)[1][:, label].clamp(min=0)
        strengths.append(float(support.square().sum() / support.sum().clamp(min=1e-9)))
    # A model that has learnt little must not have its faint evidence drawn as strong.
    return max(float(np.median(strengths)), 1.0)


class PoolingPredictor:
    def __init__(
        self, folder: Path, card: ModelCard, metadata: GraphMetadata, runtime: Runtime
    ) -> None:
        self._config, self._metadata, width = card.settings, metadata, metadata.feature_count
        network = Ensemble(card.settings, width, len(card.classes), metadata.networks)
        self.detectors = load_weights(network, folder, card)
        self._extractor = extractor.FeatureExtractor(
            card.settings, runtime, metadata.features, width
        )
        self._device = pick_device(runtime.device)
        self._network = network.to(network_device(self._device)).eval()

    def key(self, result: Result) -> str:
        return self._extractor.key(result)

    def call(
        self,
        source: Source,
        result: Result,
        progress: Progress,
        preview: Preview[Called],
        earlier: Result | None,
    ) -> Called:
        # The search for look-alikes is most of a call's cost, so a preview goes without it.
        quick = self._config.model_copy(update={"graph": "spatial"})

        def so_far(features: PartialFeatures) -> Called:
            found = FeatureSet(features.values[features.done], self._metadata.features)
            part = replace(result.of_patches(features.done), features=found)
            return self._judge(part, quick, progress.silent())

        def arrived(features: PartialFeatures) -> None:
            preview.offer(lambda: so_far(features))

        described = self._extractor.extract(source, result, progress, arrived)
        if len(result.grid) > _SLOW_GRAPH:
            preview.offer(lambda: self._judge(described, quick, progress.silent()), now=True)
        return self._judge(described, self._config, progress.preliminary())

    def _judge(self, result: Result, settings: GraphSettings, progress: Progress) -> Called:
        result = extractor.with_graph(result, settings, self._device, progress)
        progress.report("Classifying", 0)
        probabilities, explanation = explain(
            self._network, Bag.of(result, self._config), self._metadata.evidence_scale, progress
        )
        scores = SlideScores(probabilities.tolist(), int(probabilities.argmax()))
        return replace(result, explanation=explanation), scores
