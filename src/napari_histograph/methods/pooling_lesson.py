"""How the classifiers that pool patch features learn."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain, zip_longest

import numpy as np
import torch
from torch import Tensor, nn

from napari_histograph.methods.bags import Bag, BagStore
from napari_histograph.methods.pooling import Ensemble, run
from napari_histograph.nn.bag import BagNetwork, Output
from napari_histograph.nn.diffpool import WeightedDiffPool, entropy_loss, link_loss
from napari_histograph.nn.discriminant import Sample, discriminants
from napari_histograph.progress import Progress
from napari_histograph.settings import Recipe
from napari_histograph.training.calibration import calibrate
from napari_histograph.training.lesson import Batch, Split, Verdicts

_SAMPLED_PATCHES, _SAMPLED_VALUES = 20_000, 2**26
# Small images share a step, whose cost would otherwise be all overhead. Whole slides do not.
_PATCHES_A_STEP, _LEAST_STEPS = 4096, 8
_SLIDES_FOR_SCALE = 16


class PoolingLesson:
    """The networks of an ensemble take turns, so that one epoch suits them all.

    Each is validated on its own fold. Together they are validated on every patient, which chooses
    an epoch and a temperature far more surely than one fold of a few patients does.
    """

    anneals, dtype = False, torch.float32

    def __init__(
        self, bags: BagStore, split: Split, recipe: Recipe, normal: int | None, progress: Progress
    ) -> None:
        self._bags, self._split, self._recipe = bags, split, recipe
        self.random = torch.Generator().manual_seed(split.seed)
        self.labels: Sequence[int] = [split.labels[index] for index in chain(*split.lessons)]
        self._labels = torch.tensor(split.labels, device=bags.device)
        self._weights = [self._patient_weights(slides) for slides in split.lessons]
        self._most_slides = max(_PATCHES_A_STEP // max(bags.sizes), 1)
        self._steps = [self._steps_for(len(slides)) for slides in split.lessons]
        self.steps = sum(self._steps)
        width = bags[0].features.shape[1]
        self.network = Ensemble(recipe, width, len(split.classes), len(split.folds))
        share = _SAMPLED_VALUES // (width * len(split.slides)) + 1
        samples = {index: bags.sample(index, share) for index in split.slides}
        for network, slides in zip(self.network, split.lessons, strict=True):
            progress.check()
            some = [samples[index][: _SAMPLED_PATCHES // len(slides) + 1] for index in slides]
            network.initialise(torch.cat(some), self.random)
        if recipe.linear_start and isinstance(self.network[0], WeightedDiffPool):
            self._start_linear(samples, normal, progress)
        self.network.to(bags.device)

    def _steps_for(self, slides: int) -> int:
        length = min(self._recipe.slides_per_step, self._most_slides)
        return min(max(-(-slides // length), _LEAST_STEPS), slides)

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

    def _start_linear(
        self, samples: dict[int, Tensor], normal: int | None, progress: Progress
    ) -> None:
        """The validation slides say whether the finding is a focus. With none, it is one."""

        def sample(network: BagNetwork, slides: Sequence[int]) -> Sample:
            return Sample.of([network.standardise(samples[index]) for index in slides])

        split, candidates, logits, kind = self._split, [], [], -1
        for network, slides, fold, weights in zip(
            self.network, split.lessons, split.folds, self._weights, strict=True
        ):
            progress.check()
            labels = self._labels[slides].cpu()
            found = discriminants(sample(network, slides), labels, weights[slides].cpu(), normal)
            candidates.append(found)
            if fold:
                held = sample(network, fold)
                logits.append(torch.stack([each.logits(held) for each in found]))
        if logits:
            # With few patients, being surer of their many slides is no reason to prefer a model.
            patients = len({split.groups[index] for index in split.validation})
            fits = [
                calibrate(partial(torch.div, each), split, patients)
                for each in torch.cat(logits, dim=1)
            ]
            kind = int(np.argmin([fit.loss for fit in fits]))
        for network, found in zip(self.network, candidates, strict=True):
            assert isinstance(network, WeightedDiffPool)
            network.start_from(found[kind])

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
        parts = self.network, self._split.lessons, self._steps, self._weights
        for turn in zip_longest(*map(self._plan, *parts)):
            yield from (step() for step in turn if step)

    def _plan(
        self, network: BagNetwork, slides: list[int], steps: int, weights: Tensor
    ) -> list[Callable[[], Batch]]:
        order = torch.tensor(slides)[torch.randperm(len(slides), generator=self.random)]
        # One shift for all of a slide's patches, as another day's stain gives. Without it a network
        # leans on the slide's overall look, and calls unfamiliar normal tissue tumour.
        shifts = torch.randn(len(slides), 1, len(network.mean), generator=self.random)
        shifts = shifts.to(self._bags.device) * self._recipe.feature_shift

        def step(chosen: list[int], shift: Tensor) -> Batch:
            bag = Bag.batch([self._bags[index] for index in chosen])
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
        for start in range(0, len(slides), self._most_slides):
            progress.check()
            yield Bag.batch([self._bags[n] for n in slides[start : start + self._most_slides]])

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
                evidence = self.network.reasons(self._bags[index], Progress())[1]
                support = evidence[:, label].clamp(min=0)
                strengths.append(float(support.square().sum() / support.sum().clamp(min=1e-9)))
            # A model that has learnt little must not have its faint evidence drawn as strong.
            scale.append(max(float(np.median(strengths)), 1.0))
        return scale
