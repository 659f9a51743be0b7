"""How the classifiers that pool patch features learn."""

from collections.abc import Callable, Container, Iterator, Sequence
from functools import partial
from itertools import zip_longest

import torch
from torch import Tensor, nn

from napari_histograph.methods.linear.start import LinearStart
from napari_histograph.methods.pooling.bags import PATCHES_A_STEP, Bag, BagStore
from napari_histograph.methods.pooling.ensemble import Ensemble, run
from napari_histograph.methods.pooling.network import BagNetwork, Output
from napari_histograph.progress import Progress
from napari_histograph.settings import TrainConfig
from napari_histograph.training.module import Batch
from napari_histograph.training.randomness import seed_dropout
from napari_histograph.training.task import Predictions

_SAMPLED_PATCHES = 20_000
_LEAST_STEPS = 8
# Up to this many patches, a sample with its neighbours would be little less than the slide.
MOST_SEEN_WHOLE = 2048
# From a large slide in one step; and about how many patches those are, with their neighbours.
_DRAWS, _DRAWN_PATCHES = 64, 1024


class PoolingModule:
    """The networks of an ensemble take turns, so that one epoch suits them all.

    Each is validated on its own fold. Together they are validated on every patient, which chooses
    an epoch and a temperature far more surely than one fold of a few patients does.
    """

    anneals, dtype = False, torch.float32

    def __init__(
        self, bags: BagStore, start: LinearStart, config: TrainConfig, progress: Progress
    ) -> None:
        self._bags, self._config, self.task, self.split = bags, config, start.task, start.split
        sets, seed = self.split.training_sets, self.split.seed
        self.random = torch.Generator().manual_seed(seed)
        self.network = Ensemble(config, bags.width, self.task.outputs, len(sets), seed)
        seed_dropout(self.network, self.random)
        self._draw_by: list[dict[int, Tensor]] = []
        for network, slides in zip(self.network, sets, strict=True):
            progress.check()
            some = [bags.sample(index, _SAMPLED_PATCHES // len(slides) + 1) for index in slides]
            network.initialise(torch.cat(some), self.random)
            large = []
            if config.linear_start and network.starts_linear:
                network.start_from(*start.chosen(slides))  # type: ignore[operator]
                large = [index for index in slides if bags.sizes[index] > MOST_SEEN_WHOLE]
            self._draw_by.append({index: start.attention(slides, index) for index in large})
        self.network.to(bags.device)
        self._steps = list(map(self._steps_for, sets, self._draw_by))
        self.steps = sum(self._steps)

    def _steps_for(self, slides: Sequence[int], drawn: Container[int]) -> int:
        largest = max(_DRAWN_PATCHES if n in drawn else self._bags.sizes[n] for n in slides)
        length = min(self._config.slides_per_step, max(PATCHES_A_STEP // largest, 1))
        return min(max(-(-len(slides) // length), _LEAST_STEPS), len(slides))

    def output_layers(self) -> list[nn.Linear]:
        return [layer for network in self.network for layer in network.output_layers()]

    def optimiser(self) -> torch.optim.Optimizer:
        rate, named = self._config.learning_rate, list(self.network.named_parameters())
        weights = [value for name, value in named if not name.endswith("prototypes")]
        prototypes = [value for name, value in named if name.endswith("prototypes")]
        # The loss hardly pulls on prototypes, so under Adam any decay would shrink them to a point.
        groups = [{"params": weights}, {"params": prototypes, "lr": rate / 10, "weight_decay": 0}]
        return torch.optim.Adam(groups, rate, weight_decay=self._config.weight_decay, fused=True)  # type: ignore[arg-type]

    def batches(self, epoch: int, average: nn.Module, progress: Progress) -> Iterator[Batch]:
        parts = self.network, self.split.training_sets, self._steps, self._draw_by
        for turn in zip_longest(*map(self._plan, *parts)):
            yield from (step() for step in turn if step)

    def _plan(
        self, network: BagNetwork, slides: list[int], steps: int, draw_by: dict[int, Tensor]
    ) -> list[Callable[[], Batch]]:
        device, order = self._bags.device, torch.randperm(len(slides), generator=self.random)
        targets, weights = (
            self.task.targets(slides).to(device),
            self.task.weights(slides).to(device),
        )
        # One shift for all of a slide's patches, as another day's stain gives. Without it a network
        # leans on the slide's overall look, and calls unfamiliar normal tissue tumour.
        shifts = torch.randn(len(slides), 1, len(network.mean), generator=self.random)
        shifts = shifts.to(device) * self._config.feature_shift

        def seen(index: int) -> Bag:
            bag = self._bags.in_place(index)
            bag = bag.drawn(draw_by[index], _DRAWS, self.random) if index in draw_by else bag
            return bag.to(device)

        def step(chosen: list[int], shift: Tensor) -> Batch:
            bag = Bag.batch([seen(slides[place]) for place in chosen])
            output = network(network.standardise(bag.features).add_(shift), bag.adjacency)
            return Batch(
                output.logits, targets[chosen], weights[chosen], self._penalty(output, bag)
            )

        pairs = zip(order.tensor_split(steps), shifts.tensor_split(steps), strict=True)
        return [partial(step, chosen.tolist(), shift) for chosen, shift in pairs]

    def _penalty(self, output: Output, bag: Bag) -> Tensor | float:
        total: Tensor | float = 0.0
        graphs = [bag.adjacency, *(level.adjacency for level in output.levels)]
        for level, graph in zip(output.levels, graphs, strict=False):
            if level.assignment is not None and graph and self._config.link_loss:
                total = total + self._config.link_loss * level.link_loss(graph)
            if level.assignment is not None and self._config.entropy_loss:
                total = total + self._config.entropy_loss * level.entropy_loss()
        return total

    @torch.no_grad()
    def validate(self, average: nn.Module, progress: Progress) -> Tensor:
        assert isinstance(average, Ensemble)
        logits = [
            run(network, bag).logits
            for network, fold in zip(average, self.split.folds, strict=True)
            for bag in self._bags.batches(fold, progress)
        ]
        return torch.cat(logits).cpu().double()

    def predictions(self, logits: Tensor) -> Predictions:
        return Predictions.of(logits)
