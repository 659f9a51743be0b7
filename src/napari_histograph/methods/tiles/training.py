"""The classifiers whose tiles vote: how they learn from labels that are given to whole slides."""

import math
import time
from collections.abc import Callable, Iterable, Iterator
from typing import cast

import numpy as np
import torch
from torch import Tensor, nn

from napari_histograph.methods.linear.start import LinearStart
from napari_histograph.methods.tiles.augmentation import augment
from napari_histograph.methods.tiles.store import TileStore
from napari_histograph.methods.tiles.voter import Voter
from napari_histograph.progress import Progress
from napari_histograph.results.fusion import Probabilities, few, fuse_slide
from napari_histograph.settings import TrainConfig
from napari_histograph.slides.tiling.grid import Integers
from napari_histograph.training.module import Batch, last_linear
from napari_histograph.training.randomness import seed_dropout
from napari_histograph.training.task import Predictions

_FIELDS_AN_EPOCH = 8
# The share of the epochs in which a first guess chooses tiles, before the network takes over.
_GUESSING = 0.3
_REHEARSALS = 4


class VotingModule:
    """Each epoch takes a few fields of each slide, and gives their tiles the slide's label.

    Where a class means "nothing found", most fields of the other slides do not deserve their label.
    Those slides then give only their most suspicious tiles. Normal slides give half their most
    suspicious, and half of any kind.
    """

    anneals = True

    def __init__(
        self,
        network: nn.Module,
        store: TileStore,
        guess: LinearStart,
        config: TrainConfig,
        dtype: torch.dtype,
        normal: int | None,
    ) -> None:
        self.network, self.dtype, self.task, self.split = network, dtype, guess.task, guess.split
        self.random = torch.Generator().manual_seed(self.split.seed)
        self._store, self._guess, self._config, self.normal = store, guess, config, normal
        self._device = next(network.parameters()).device
        self._shown = [
            index
            for index in self.split.training
            for _ in range(_tiles_an_epoch(store.slides[index].fields))
        ]
        self.steps = -(-len(self._shown) // config.batch_size)
        self._length = -(-len(self._shown) // self.steps)
        # A replay would repeat one draw of dropout for ever.
        replays = not seed_dropout(network, self.random) and self._device.type == "cuda"
        self._step: Callable[[Tensor], Tensor] | None = None if replays else network

    def output_layers(self) -> list[nn.Linear]:
        return [last_linear(self.network)]

    def optimiser(self) -> torch.optim.Optimizer:
        rate, decay = self._config.learning_rate, self._config.weight_decay
        values = self.network.parameters()
        if self._config.optimiser == "sgd":
            return torch.optim.SGD(values, rate, 0.9, weight_decay=decay, nesterov=True, fused=True)
        return torch.optim.AdamW(values, rate, weight_decay=decay, fused=True)

    def batches(self, epoch: int, average: nn.Module, progress: Progress) -> Iterator[Batch]:
        rng = np.random.default_rng(int(torch.randint(2**31, (), generator=self.random)))
        voter = self._voter(average) if epoch > _GUESSING * self._config.epochs else None
        picks = [self._pick(index, voter, rng, progress) for index in self.split.training]
        places, targets = np.concatenate(picks), self.task.targets(self._shown).to(self._device)
        weights = self.task.weights(self._shown).to(self._device)
        # Batches of near equal length, because batch norm cannot learn from a last batch of one.
        order = rng.permutation(len(places))
        if self._device.type == "cuda":  # A replay needs them equal, so a few tiles come twice.
            order = np.resize(order, self.steps * self._length)
        for chosen in np.array_split(order, self.steps):
            yield Batch(self._forward(places[chosen]), targets[chosen], weights[chosen])

    def _forward(self, places: Integers) -> Tensor:
        tiles = self._store[places].to(self._device).permute(0, 3, 1, 2)
        images = augment(tiles, self._config.stain_jitter, self.random)
        mixed = self.dtype != torch.float32
        with torch.autocast(self._device.type, self.dtype, mixed, cache_enabled=False):
            if self._step is None:
                self._step = replayed(self.network, images)
            return self._step(images).float()

    def _pick(
        self, index: int, voter: Voter | None, rng: np.random.Generator, progress: Progress
    ) -> Integers:
        """The places of the tiles that a slide gives in this epoch."""
        slide = self._store.slides[index]
        count, wanted = int(slide.fields.max()) + 1, _tiles_an_epoch(slide.fields)
        if self.normal is None or count == 1:
            return _draw(slide.places, wanted, rng)
        progress.report("Choosing tiles", 0)
        normality = (
            self._look(voter, slide.places, progress)[:, self.normal]
            if voter
            else -self._guess.salience(self.split.training, index, self.normal).numpy()
        )
        # Tile by tile: a field at a tumour's edge has tiles that must not carry its label.
        kept = math.ceil(len(normality) * few(count, self._config.top_fields) / count)
        top = slide.places[normality.argsort(stable=True)[:kept]]
        if self.task.labels[index] != self.normal:
            return _draw(top, wanted, rng)
        return np.append(_draw(top, wanted // 2, rng), _draw(slide.places, (wanted + 1) // 2, rng))

    def _voter(self, network: nn.Module) -> Voter:
        return Voter(network, self.dtype, self._config.tile_size)

    def _look(self, voter: Voter, places: Integers, progress: Progress) -> Probabilities:
        found = []
        for start in range(0, len(places), voter.batch_length):
            progress.report("Looking at tiles", start / len(places))
            found.append(voter(self._store[places[start : start + voter.batch_length]]))
        return np.concatenate(found)

    def validate(self, average: nn.Module, progress: Progress) -> Tensor:
        places = np.concatenate([self._store.slides[n].places for n in self.split.validation])
        probabilities = self._look(self._voter(average), places, progress)
        return torch.from_numpy(probabilities).clamp(min=1e-300).log()

    def predictions(self, logits: Tensor) -> Predictions:
        fields = [self._store.slides[index].fields for index in self.split.validation]
        votes = (own.numpy() for own in logits.softmax(dim=1).split(list(map(len, fields))))
        return fused(zip(votes, fields, strict=True), self.normal, self._config.top_fields)

    def rehearse(self, progress: Progress) -> float:
        """The seconds that all epochs would take on these slides, from a few timed batches."""
        config, slides, optimiser = self._config, self._store.slides, self.optimiser()

        def learn(places: Integers) -> None:
            optimiser.zero_grad()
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

        learning = a_tile(learn, config.batch_size)
        voter = self._voter(self.network)
        looking = a_tile(lambda at: voter(self._store[at]), voter.batch_length)
        held, tiles = config.validation_share, sum(len(slide.places) for slide in slides)
        ranked = sum(len(s.places) for s in slides if self.normal is not None and s.fields.any())
        epoch = (1 - held) * (
            len(self._shown) * learning + (1 - _GUESSING) * ranked * looking
        ) + held * tiles * looking
        return config.epochs * epoch


def fused(
    slides: Iterable[tuple[Probabilities, Integers]], normal: int | None, top_fields: int
) -> Predictions:
    """From each slide's votes, and the fields that cast them."""
    fusions = [fuse_slide(*own, normal, top_fields)[0] for own in slides]
    means = torch.from_numpy(np.concatenate([fusion.means for fusion in fusions]))
    calls = torch.from_numpy(np.concatenate([fusion.winners for fusion in fusions]))
    return Predictions(means.clamp(min=1e-12).log(), calls)


def _tiles_an_epoch(fields: Integers) -> int:
    """All of a photograph's tiles, and a few fields' worth of a whole slide's."""
    return min(len(fields), -(-_FIELDS_AN_EPOCH * len(fields) // (int(fields.max()) + 1)))


def _draw(places: Integers, count: int, rng: np.random.Generator) -> Integers:
    """None comes twice until all have come once."""
    return np.resize(rng.permutation(places), count)


def replayed(network: nn.Module, sample: Tensor) -> Callable[[Tensor], Tensor]:
    """The network's forward and backward pass for inputs shaped like `sample`.

    They are one CUDA graph: HC-GCN's thousands of small kernels would otherwise leave a GPU idle.
    Call it in the mode, and under the autocast (with its cache off), that will be replayed.
    """
    before = [buffer.clone() for buffer in network.buffers()]
    # Recording runs the network a few times. Any trace of that would change a resumed run.
    with torch.random.fork_rng([sample.device]), torch.cuda.device(sample.device):
        replay = torch.cuda.make_graphed_callables(nn.Sequential(network), (sample.clone(),))
    for buffer, value in zip(network.buffers(), before, strict=True):
        buffer.copy_(value)
    return cast(nn.Module, replay)
