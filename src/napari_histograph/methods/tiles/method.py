"""Training and calling with the methods whose tiles vote."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import torch

from napari_histograph.cohort.checked import CheckedCohort, CheckedRecord
from napari_histograph.errors import ModelError, SlideError
from napari_histograph.features.encoders.device import pick_device, pick_precision
from napari_histograph.features.preprocessing import needs_pixels
from napari_histograph.features.sources import Source
from napari_histograph.files.cache import Spill
from napari_histograph.files.identity import checksum, digest
from napari_histograph.methods.linear.start import LinearStart
from napari_histograph.methods.method import Called, FittedModel, Method, SlideScores
from napari_histograph.methods.tiles.first_guess import first_guess
from napari_histograph.methods.tiles.networks import TileNetwork, imagenet_weights
from napari_histograph.methods.tiles.store import TileStore
from napari_histograph.methods.tiles.training import VotingModule, fused
from napari_histograph.methods.tiles.voter import Voter, batch_length
from napari_histograph.models.card import ModelCard, TileMetadata, read_card
from napari_histograph.models.normal_class import candidates, find_normal_class
from napari_histograph.models.weights import load_weights
from napari_histograph.progress import Preview, Progress
from napari_histograph.results.fusion import Probabilities, fuse_slide
from napari_histograph.results.result import Result, Votes
from napari_histograph.settings import HCGCNSettings, Runtime, TrainConfig
from napari_histograph.slides.readers.opening import open_slide
from napari_histograph.slides.slide import Pixels, Slide
from napari_histograph.slides.stain import normalised
from napari_histograph.slides.tiling.grid import Integers, position_keys
from napari_histograph.slides.tiling.quadtree import Tiling, lay_tiles, photograph_field, read_tiles
from napari_histograph.slides.tissue.detection import Tissue, find_tissue
from napari_histograph.slides.tissue.glass import Glass
from napari_histograph.training.metrics import Cost
from napari_histograph.training.module import TrainingModule, cost_of
from napari_histograph.training.split import Split
from napari_histograph.training.task import Classification, Predictions

_ARCHITECTURE = {"method", *HCGCNSettings.model_fields}


def _tiling(result: Result, field: tuple[float, float], config: TrainConfig) -> Tiling:
    long, short = (side * result.grid.scale for side in field)
    tiling = lay_tiles(
        result.slide, result.tissue.mask, (long, short), config.level, config.min_tissue
    )
    if not (kept := result.in_region((tiling.positions + 0.5) * tiling.cell)).any():
        raise SlideError(result.slide.path, "has no tile in that region. Draw a larger one.")
    return tiling.only(kept)


def _read(
    slide: Slide,
    tiling: Tiling,
    tissue: Tissue,
    config: TrainConfig,
    length: int,
    progress: Progress,
) -> Iterator[tuple[Integers, Pixels]]:
    slide, size = normalised(slide, config.stain), config.tile_size
    glass = Glass(tissue.mask, tiling.width, tiling.height) if config.glass == "covered" else None
    batches = read_tiles(slide, tiling, size, tissue.background, length, glass)
    for number, batch in enumerate(batches):
        progress.report("Looking at tiles", number * length / len(tiling))
        yield batch


class TileMethod:
    stage = "Reading tiles"

    def __init__(self, cohort: CheckedCohort, spill: Spill) -> None:
        self._settings = settings = cohort.settings
        self.device = pick_device(settings.device)
        self._dtype = pick_precision(settings.precision, self.device)
        self._earlier = read_card(settings.start_from) if settings.start_from else None
        self.config = settings.config(**self._inherited())
        photograph = photograph_field([record.header for record in cohort.records], settings.mpp)
        chosen = "patch_size" in settings.model_fields_set
        self._field = photograph if photograph and not chosen else (settings.patch_size,) * 2
        self.store = TileStore(spill, settings.tile_size)
        self._network(list(cohort.classes), 0)  # So that missing weights fail at once.
        local = settings.pretrained and settings.weights and checksum(settings.weights)
        earlier = self._earlier and self._earlier.checksum
        self.inputs: object = self._field, str(self._dtype), local, earlier

    def _inherited(self) -> dict[str, object]:
        """An earlier model fixes the network's shape. Asking for another is a mistake."""
        if self._earlier is None:
            return {}
        shape = self._earlier.settings.model_dump(include=_ARCHITECTURE)
        for name in sorted(_ARCHITECTURE & self._settings.model_fields_set):
            if shape[name] != getattr(self._settings, name):
                raise ModelError(
                    f"{self._settings.start_from}: has {name} = {shape[name]}, so a network with "
                    f"{name} = {getattr(self._settings, name)} cannot start from it."
                )
        return shape

    def _network(self, classes: Sequence[str], seed: int) -> TileNetwork:
        settings = self._settings
        network = TileNetwork(self.config, len(classes), seed)
        if self._earlier and settings.start_from:
            earlier = TileNetwork(self.config, len(self._earlier.classes))
            load_weights(earlier, settings.start_from, self._earlier)
            known = self._earlier.classes
            rows = list(map(known.index, classes)) if set(known) == set(classes) else None
            network.take_weights(earlier.model.state_dict(), settings.start_from, rows)
        elif settings.pretrained:
            weights = imagenet_weights(settings.method, settings.weights)
            network.take_weights(weights, settings.weights, None)
        return network

    def add(
        self, record: CheckedRecord, source: Source, result: Result, progress: Progress
    ) -> CheckedRecord:
        slide = source.require_pixels(needs_pixels(self.config.method))
        whole, tissue = _tiling(result, self._field, self.config), result.tissue
        order = np.random.default_rng(self.config.seed).permutation(whole.fields.max() + 1)
        tiling = whole.only(np.isin(whole.fields, order[: self.config.fields_per_slide]))
        length = batch_length(torch.device("cpu"), self.config.tile_size)
        self.store.add(tiling.fields, _read(slide, tiling, tissue, self.config, length, progress))
        return replace(record, tiling=whole)

    def share(self, other: Method) -> bool:
        return False  # Reading tiles takes no time beside learning from them.

    def start(self, task: Classification, split: Split, progress: Progress) -> LinearStart:
        # In a slide of one field there is no focus to look for.
        foci = any(self.store.slides[index].fields.any() for index in split.slides)
        normals = candidates(task.classes, self.config.normal_class) if foci else []
        return first_guess(self.store, task, split, normals, progress)

    def _background(self, start: LinearStart) -> str | None:
        """The class that a focus outvotes. Names decide it only where the slides cannot."""
        classes, setting = start.task.classes, self.config.normal_class
        if setting or start.normal is None:
            return find_normal_class(classes, setting, lambda: None).label
        return classes[start.normal]

    def module(self, start: LinearStart, progress: Progress) -> VotingModule:
        network = self._network(start.task.classes, start.split.seed)
        network.to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        normal = _index(start.task.classes, self._background(start))
        return VotingModule(network, self.store, start, self.config, self._dtype, normal)

    def fitted(
        self, module: TrainingModule, task: Classification, records: Sequence[CheckedRecord]
    ) -> FittedModel:
        assert isinstance(module, VotingModule)
        network, side = module.network, self.config.tile_size
        normal = None if module.normal is None else module.task.classes[module.normal]

        def predict(slides: Sequence[int], progress: Progress) -> Predictions:
            voter = Voter(network, self._dtype, side)
            votes = (self._votes(records[n], voter, task.outputs, progress) for n in slides)
            return fused(votes, _index(task.classes, normal), self.config.top_fields)

        def cost() -> Cost:
            tiles = np.median([len(record.tiling) for record in records if record.tiling])
            return cost_of(network, torch.zeros(1, 3, side, side, device=self.device), int(tiles))

        metadata = partial(TileMetadata, field=self._field, normal_class=normal)
        return FittedModel(network, predict, cost, metadata)

    def _votes(
        self, record: CheckedRecord, voter: Voter, outputs: int, progress: Progress
    ) -> tuple[Probabilities, Integers]:
        """From the slide itself: the store has only a sample of a large one's fields."""
        header, tiling, length = record.header, record.tiling, voter.batch_length
        assert tiling is not None
        votes = np.empty((len(tiling), outputs))
        with open_slide(header.path, header.mpp) as slide:
            tissue = find_tissue(slide, self.config.background)  # Too large to keep for all.
            for indices, pixels in _read(slide, tiling, tissue, self.config, length, progress):
                votes[indices] = voter(torch.from_numpy(pixels))
        return votes, tiling.fields


def _index(classes: Sequence[str], label: str | None) -> int | None:
    return None if label is None else classes.index(label)


class TilePredictor:
    def __init__(
        self, folder: Path, card: ModelCard, metadata: TileMetadata, runtime: Runtime
    ) -> None:
        self._config, self._field = card.settings, metadata.field
        self._classes = len(card.classes)
        self._normal = _index(card.classes, metadata.normal_class)
        device = pick_device(runtime.device)
        self._dtype = pick_precision(runtime.precision, device)
        network = TileNetwork(card.settings, len(card.classes))
        self.detectors = load_weights(network, folder, card)
        network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._voter = Voter(network, self._dtype, card.settings.tile_size)

    def key(self, result: Result) -> str:
        tiling, slide = _tiling(result, self._field, self._config), result.slide
        seen = tiling.boxes.tobytes(), result.grid.scale, result.tissue.background
        glass = self._glass(result, tiling).tobytes()
        return digest(slide.revision, slide.mpp, *seen, glass, str(self._dtype))

    def _glass(self, result: Result, tiling: Tiling) -> Integers:
        covered = self._config.glass == "covered"
        return result.glass.checksums(*tiling.windows) if covered else np.zeros(len(tiling), int)

    def call(
        self,
        source: Source,
        result: Result,
        progress: Progress,
        preview: Preview[Called],
        earlier: Result | None,
    ) -> Called:
        slide = source.require_pixels(needs_pixels(self._config.method))
        tiling, length = _tiling(result, self._field, self._config), self._voter.batch_length
        probabilities, done = np.empty((len(tiling), self._classes)), np.zeros(len(tiling), bool)
        before = earlier and earlier.tiling
        if earlier and earlier.votes and before and before.cell.tolist() == tiling.cell.tolist():
            keys, known = position_keys(tiling.positions), position_keys(before.positions)
            unchanged = self._glass(earlier, tiling) == self._glass(result, tiling)
            done = np.isin(keys, known) & unchanged
            probabilities[done] = earlier.votes.probabilities[np.searchsorted(known, keys[done])]
        missing = np.flatnonzero(~done)
        new = tiling.only(missing)

        def so_far() -> Called:
            return self._judge(result, tiling.only(done), probabilities[done])

        for indices, pixels in _read(slide, new, result.tissue, self._config, length, progress):
            probabilities[missing[indices]] = self._voter(torch.from_numpy(pixels))
            done[missing[indices]] = True
            preview.offer(so_far)
        return self._judge(result, tiling, probabilities)

    def _judge(self, result: Result, tiling: Tiling, probabilities: Probabilities) -> Called:
        if not np.isfinite(probabilities).all():
            raise ModelError(f"The network overflows in {self._dtype}. Use the precision float32.")
        fusion, deciding = fuse_slide(
            probabilities, tiling.fields, self._normal, self._config.top_fields
        )
        scores = SlideScores(
            fusion.means[0].tolist(), int(fusion.winners[0]), fusion.rules[0].tolist()
        )
        return replace(result, tiling=tiling, votes=Votes(probabilities, deciding)), scores
