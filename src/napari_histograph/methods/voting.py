"""The classifiers whose tiles vote: how they learn from labels that are given to whole slides."""

import copy
import time
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from napari_histograph.fusion import Chances, deciding_tiles, few, fuse, most_suspicious
from napari_histograph.imaging.grid import Integers
from napari_histograph.methods.tile_store import TileStore
from napari_histograph.nn.hcgcn import Cell
from napari_histograph.progress import Progress
from napari_histograph.settings import Recipe
from napari_histograph.training.lesson import Batch, Split, Verdicts

# Pixels in a batch that is only looked at. On a CPU, small ones stay in the cache.
_BATCH_PIXELS = {"cpu": 64 * 64**2, "mps": 256 * 64**2, "cuda": 2048 * 64**2}
_FIELDS_AN_EPOCH = 8
# The share of the epochs over which the fields that carry a slide's label narrow to the top few.
_NARROWING = 0.3
_LOOKS_A_BATCH = 4
_REHEARSALS = 4


def batch_length(device: torch.device, tile_size: int) -> int:
    return max(_BATCH_PIXELS[device.type] // tile_size**2, 1)


def _mixed(device: torch.device, dtype: torch.dtype) -> torch.autocast:
    return torch.autocast(device.type, dtype, enabled=dtype != torch.float32)


class Voter:
    """A frozen copy of a network, made quick: from (B, S, S, 3) bytes to (B, classes) chances."""

    def __init__(self, network: nn.Module, dtype: torch.dtype, tile_size: int) -> None:
        self._device = next(network.parameters()).device
        self.batch_length = batch_length(self._device, tile_size)
        self._network = copy.deepcopy(network).eval()
        for part in self._network.modules():
            if isinstance(part, Cell):
                part.fold()
        # Weights are cast once. Batch norms keep float32 statistics, at no cost in time.
        for part in self._network.modules():
            if isinstance(part, nn.Conv2d | nn.Linear):
                part.to(dtype)
        self._dtype = dtype

    @torch.inference_mode()
    def __call__(self, tiles: Tensor) -> Chances:
        logits = self._network(tiles.to(self._device).permute(0, 3, 1, 2), self._dtype)
        return logits.cpu().double().softmax(dim=1).numpy()


def augment(tiles: Tensor, jitter: float, random: torch.Generator) -> Tensor:
    """Flips, quarter turns and stain jitter, for (B, 3, S, S) bytes in a random order.

    A few tiles share each look: one call for each tile would cost as much as the network.
    """
    from torchvision.transforms.v2 import functional

    looks = []
    for part in tiles.chunk(_LOOKS_A_BATCH):
        flip, turns, *amounts = torch.rand(8, generator=random).tolist()
        brightness, contrast, saturation, *tint = (1 + jitter * (2 * a - 1) for a in amounts)
        image = functional.horizontal_flip(part) if flip < 0.5 else part
        image = image.rot90(int(4 * turns), dims=(2, 3)) / 255
        # A power of the light that passes is more or less of the stain in that channel.
        image = torch.stack([image[:, n] ** power for n, power in enumerate(tint)], dim=1)
        image = functional.adjust_saturation(image, saturation)
        image = functional.adjust_contrast(image, contrast)
        looks.append(functional.adjust_brightness(image, brightness))
    return torch.cat(looks) * 255


class VotingLesson:
    """Each epoch takes a few fields of each slide, and gives their tiles the slide's label.

    Where a class means "nothing found", most fields of the other slides do not deserve their label.
    Those slides then give their most suspicious fields: any at first, since an untrained network
    cannot tell, and later only the top few.
    """

    anneals = True

    def __init__(
        self,
        network: nn.Module,
        store: TileStore,
        split: Split,
        recipe: Recipe,
        dtype: torch.dtype,
        normal: int | None,
    ) -> None:
        self.network, self.dtype = network, dtype
        self.random = torch.Generator().manual_seed(recipe.seed)
        self._store, self._split, self._recipe, self._normal = store, split, recipe, normal
        self._device = next(network.parameters()).device
        self.labels: Sequence[int] = [
            split.labels[index]
            for index in split.training
            for _ in range(_tiles_an_epoch(store.slides[index].fields))
        ]
        self.steps = -(-len(self.labels) // recipe.batch_size)

    def optimiser(self) -> torch.optim.Optimizer:
        rate, decay = self._recipe.learning_rate, self._recipe.weight_decay
        values = self.network.parameters()
        if self._recipe.optimiser == "sgd":
            return torch.optim.SGD(values, rate, 0.9, weight_decay=decay, nesterov=True, fused=True)
        return torch.optim.AdamW(values, rate, weight_decay=decay, fused=True)

    def batches(self, epoch: int, average: nn.Module, progress: Progress) -> Iterator[Batch]:
        seed = int(torch.randint(2**31, (), generator=self.random))
        rng = np.random.default_rng(seed)
        torch.manual_seed(seed)  # Dropout takes no generator of its own.
        narrowed = min((epoch - 1) / (_NARROWING * self._recipe.epochs), 1)
        voter = self._voter(average)
        picks = [
            self._pick(index, narrowed, voter, rng, progress) for index in self._split.training
        ]
        places, labels = np.concatenate(picks), torch.tensor(self.labels, device=self._device)
        # Batches of equal length, because batch norm cannot learn from a last batch of one.
        for chosen in np.array_split(rng.permutation(len(places)), self.steps):
            yield Batch(self._forward(places[chosen]), labels[chosen])

    def _forward(self, places: Integers) -> Tensor:
        tiles = self._store[places].to(self._device).permute(0, 3, 1, 2)
        images = augment(tiles, self._recipe.stain_jitter, self.random)
        with _mixed(self._device, self.dtype):
            return self.network(images)

    def _pick(
        self,
        index: int,
        narrowed: float,
        voter: Voter,
        rng: np.random.Generator,
        progress: Progress,
    ) -> Integers:
        """The places of the tiles that a slide gives in this epoch."""
        slide = self._store.slides[index]
        count, wanted = int(slide.fields.max()) + 1, _tiles_an_epoch(slide.fields)
        candidates = slide.places
        if self._normal is not None and count > 1 and narrowed:
            chances = self._look(voter, slide.places, progress)
            ranked = most_suspicious(chances, slide.fields, self._normal)
            top = round(count * (few(count, self._recipe.top_fields) / count) ** narrowed)
            candidates = slide.places[np.isin(slide.fields, ranked[:top])]
            if self._split.labels[index] == self._normal:  # Half hard cases, and half of any kind.
                candidates = np.append(
                    _draw(candidates, wanted // 2, rng),
                    _draw(slide.places, wanted - wanted // 2, rng),
                )
        return _draw(candidates, wanted, rng)

    def _voter(self, network: nn.Module) -> Voter:
        return Voter(network, self.dtype, self._recipe.tile_size)

    def _look(self, voter: Voter, places: Integers, progress: Progress) -> Chances:
        found = []
        for start in range(0, len(places), voter.batch_length):
            progress.report("Looking at tiles", start / len(places))
            found.append(voter(self._store[places[start : start + voter.batch_length]]))
        return np.concatenate(found)

    def validate(self, average: nn.Module, progress: Progress) -> Verdicts:
        slides = [self._store.slides[index] for index in self._split.validation]
        chances = self._look(
            self._voter(average), np.concatenate([slide.places for slide in slides]), progress
        )
        ends = np.cumsum([len(slide.places) for slide in slides])
        fusions = [
            fuse(own[deciding_tiles(own, slide.fields, self._normal, self._recipe.top_fields)])
            for slide, own in zip(slides, np.split(chances, ends[:-1]), strict=True)
        ]
        means = torch.from_numpy(np.concatenate([fusion.means for fusion in fusions]))
        calls = torch.from_numpy(np.concatenate([fusion.winners for fusion in fusions]))
        return Verdicts(means.clamp(min=1e-12).log(), calls)

    def rehearse(self, progress: Progress) -> float:
        """The seconds that all epochs would take on these slides, from a few timed batches."""
        recipe, slides, optimiser = self._recipe, self._store.slides, self.optimiser()

        def learn(places: Integers) -> None:
            self._forward(places).float().mean().backward()
            optimiser.step()
            next(self.network.parameters()).sum().item()  # Waits for a GPU.

        def a_tile(work: Callable[[Integers], object], length: int) -> float:
            seconds = []
            for _ in range(_REHEARSALS):
                progress.report("Timing the network", 0)
                start = time.perf_counter()
                work(np.resize(slides[0].places, length))
                seconds.append(time.perf_counter() - start)
            return float(np.median(seconds[1:])) / length

        learning = a_tile(learn, recipe.batch_size)
        voter = self._voter(self.network)
        looking = a_tile(lambda at: voter(self._store[at]), voter.batch_length)
        held, tiles = recipe.validation_share, sum(len(slide.places) for slide in slides)
        ranked = sum(len(s.places) for s in slides if self._normal is not None and s.fields.any())
        epoch = (1 - held) * (
            len(self.labels) * learning + ranked * looking
        ) + held * tiles * looking
        return recipe.epochs * epoch


def _tiles_an_epoch(fields: Integers) -> int:
    """All of a photograph's tiles, and a few fields' worth of a whole slide's."""
    return min(len(fields), -(-_FIELDS_AN_EPOCH * len(fields) // (int(fields.max()) + 1)))


def _draw(places: Integers, count: int, rng: np.random.Generator) -> Integers:
    """None comes twice until all have come once."""
    return np.resize(rng.permutation(places), count)
