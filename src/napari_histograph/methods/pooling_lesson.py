"""How the classifiers that pool patch features learn."""

from collections import Counter
from collections.abc import Callable, Container, Iterator, Sequence
from functools import partial
from itertools import chain, zip_longest

import numpy as np
import torch
from torch import Tensor, nn

from napari_histograph.methods.bags import Bag, BagStore
from napari_histograph.methods.linear_start import MOST_SEEN_WHOLE, start_linear
from napari_histograph.methods.pooling import Ensemble, run
from napari_histograph.nn.bag import BagNetwork, Output
from napari_histograph.nn.diffpool import WeightedDiffPool, entropy_loss, link_loss
from napari_histograph.progress import Progress
from napari_histograph.settings import Recipe
from napari_histograph.training.lesson import Batch, Split, Verdicts

_SAMPLED_PATCHES = 20_000
# Small bags share a step, whose cost would otherwise be all overhead.
_PATCHES_A_STEP, _LEAST_STEPS = 4096, 8
# From a large slide in one step; and about how many patches those are, with their neighbours.
_DRAWS, _DRAWN_PATCHES = 64, 1024
_SLIDES_FOR_SCALE = 16


class PoolingLesson:
    """The networks of an ensemble take turns, so that one epoch suits them all.

    Each is validated on its own fold. Together they are validated on every patient, which chooses
    an epoch and a temperature far more surely than one fold of a few patients does.
    """

    anneals, dtype = False, torch.float32

    def __init__(
        self,
        bags: BagStore,
        split: Split,
        recipe: Recipe,
        normals: Sequence[int],
        progress: Progress,
    ) -> None:
        self._bags, self._split, self._recipe = bags, split, recipe
        self.random = torch.Generator().manual_seed(split.seed)
        self.labels: Sequence[int] = [split.labels[index] for index in chain(*split.lessons)]
        self._labels = torch.tensor(split.labels, device=bags.device)
        self._weights = [self._patient_weights(slides) for slides in split.lessons]
        width = bags.in_place(0).features.shape[1]
        self.network = Ensemble(recipe, width, len(split.classes), len(split.folds))
        for network, slides in zip(self.network, split.lessons, strict=True):
            progress.check()
            some = [bags.sample(index, _SAMPLED_PATCHES // len(slides) + 1) for index in slides]
            network.initialise(torch.cat(some), self.random)
        self._chances: list[dict[int, Tensor]] = [{} for _ in split.folds]
        weighted = [network for network in self.network if isinstance(network, WeightedDiffPool)]
        if recipe.linear_start and weighted:
            self._chances = start_linear(weighted, bags, split, self._weights, normals, progress)
        self.network.to(bags.device)
        self._steps = list(map(self._steps_for, split.lessons, self._chances))
        self.steps = sum(self._steps)

    def _steps_for(self, slides: Sequence[int], drawn: Container[int]) -> int:
        largest = max(_DRAWN_PATCHES if n in drawn else self._bags.sizes[n] for n in slides)
        length = min(self._recipe.slides_per_step, max(_PATCHES_A_STEP // largest, 1))
        return min(max(-(-len(slides) // length), _LEAST_STEPS), len(slides))

    def _patient_weights(self, slides: Sequence[int]) -> Tensor:
        """Within a class, each patient counts the same, and the mean slide counts one."""
        split, weights = self._split, torch.ones(len(self._split.labels))
        if self._recipe.balance_patients:
            pairs = [(split.groups[index], split.labels[index]) for index in slides]
            own, of_class = Counter(pairs), Counter(label for _, label in pairs)
            patients = Counter(label for _, label in own)
            found = [of_class[pair[1]] / patients[pair[1]] / own[pair] for pair in pairs]
            weights[list(slides)] = torch.tensor(found)
        return weights.to(self._bags.device)

    def optimiser(self) -> torch.optim.Optimizer:
        rate, named = self._recipe.learning_rate, list(self.network.named_parameters())
        weights = [value for name, value in named if not name.endswith("prototypes")]
        prototypes = [value for name, value in named if name.endswith("prototypes")]
        # The loss hardly pulls on prototypes, so under Adam any decay would shrink them to a point.
        groups = [{"params": weights}, {"params": prototypes, "lr": rate / 10, "weight_decay": 0}]
        return torch.optim.Adam(groups, rate, weight_decay=self._recipe.weight_decay, fused=True)  # type: ignore[arg-type]

    def batches(self, epoch: int, average: nn.Module, progress: Progress) -> Iterator[Batch]:
        # Dropout takes no generator of its own.
        torch.manual_seed(int(torch.randint(2**31, (), generator=self.random)))
        parts = self.network, self._split.lessons, self._steps, self._weights, self._chances
        for turn in zip_longest(*map(self._plan, *parts)):
            yield from (step() for step in turn if step)

    def _plan(
        self,
        network: BagNetwork,
        slides: list[int],
        steps: int,
        weights: Tensor,
        chances: dict[int, Tensor],
    ) -> list[Callable[[], Batch]]:
        order = torch.tensor(slides)[torch.randperm(len(slides), generator=self.random)]
        # One shift for all of a slide's patches, as another day's stain gives. Without it a network
        # leans on the slide's overall look, and calls unfamiliar normal tissue tumour.
        shifts = torch.randn(len(slides), 1, len(network.mean), generator=self.random)
        shifts = shifts.to(self._bags.device) * self._recipe.feature_shift

        def seen(index: int) -> Bag:
            bag = self._bags.in_place(index)
            bag = bag.drawn(chances[index], _DRAWS, self.random) if index in chances else bag
            return bag.to(self._bags.device)

        def step(chosen: list[int], shift: Tensor) -> Batch:
            bag = Bag.batch(list(map(seen, chosen)))
            output = network(network.standardise(bag.features).add_(shift), bag.adjacency)
            penalty = self._penalty(output, bag)
            return Batch(output.logits, self._labels[chosen], penalty, weights[chosen])

        pairs = zip(order.tensor_split(steps), shifts.tensor_split(steps), strict=True)
        return [partial(step, chosen.tolist(), shift) for chosen, shift in pairs]

    def _penalty(self, output: Output, bag: Bag) -> Tensor | float:
        total: Tensor | float = 0.0
        graphs = [bag.adjacency, *(level.adjacency for level in output.levels)]
        for level, graph in zip(output.levels, graphs, strict=False):
            if level.assignment is not None and graph and self._recipe.link_loss:
                total = total + self._recipe.link_loss * link_loss(graph, level.assignment)
            if level.assignment is not None and self._recipe.entropy_loss:
                total = total + self._recipe.entropy_loss * entropy_loss(level.assignment)
        return total

    def _batched(self, slides: Sequence[int], progress: Progress) -> Iterator[Bag]:
        length = max(_PATCHES_A_STEP // max(self._bags.sizes), 1)
        for start in range(0, len(slides), length):
            progress.check()
            yield Bag.batch([self._bags[n] for n in slides[start : start + length]])

    @torch.no_grad()
    def validate(self, average: nn.Module, progress: Progress) -> Tensor:
        assert isinstance(average, Ensemble)
        logits = [
            run(network, bag).logits
            for network, fold in zip(average, self._split.folds, strict=True)
            for bag in self._batched(fold, progress)
        ]
        return torch.cat(logits).cpu().double()

    def conclude(self, logits: Tensor) -> Verdicts:
        return Verdicts(logits.log_softmax(dim=1), logits.argmax(dim=1))

    def temper(self, temperature: float) -> None:
        for network in self.network:
            network.temper(temperature)

    @torch.no_grad()
    def test(self, slides: Sequence[int], progress: Progress) -> Verdicts:
        logits = torch.cat([self.network(bag) for bag in self._batched(slides, progress)])
        return self.conclude(logits.cpu().double())

    def evidence_scale(self) -> list[float]:
        """For each class, the usual strength of its evidence on its own training slides."""
        scale = []
        for label in range(len(self._split.classes)):
            own = [index for index in self._split.training if self._split.labels[index] == label]
            strengths = []
            for index in own[:: len(own) // _SLIDES_FOR_SCALE + 1]:
                # A stop waits for this, and on large slides all the networks would take minutes.
                count = 1 if self._bags.sizes[index] > MOST_SEEN_WHOLE else None
                evidence = self.network.reasons(self._bags[index], Progress(), count)[1]
                support = evidence[:, label].clamp(min=0)
                strengths.append(float(support.square().sum() / support.sum().clamp(min=1e-9)))
            # A model that has learnt little must not have its faint evidence drawn as strong.
            scale.append(max(float(np.median(strengths)), 1.0))
        return scale
