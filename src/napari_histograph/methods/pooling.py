"""The classifiers that pool a bag of patch features: DiffPool and attention pooling."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from napari_histograph.methods.bags import Bag, BagStore
from napari_histograph.nn.attention import AttentionPooling
from napari_histograph.nn.bag import BagNetwork, Output
from napari_histograph.nn.diffpool import PaperDiffPool, WeightedDiffPool, entropy_loss, link_loss
from napari_histograph.nn.evidence import patch_evidence
from napari_histograph.progress import Progress
from napari_histograph.result import Explanation
from napari_histograph.settings import NetworkSettings, Recipe
from napari_histograph.training.lesson import Batch, Split, Verdicts

_SAMPLED_PATCHES = 20_000
_SLIDES_FOR_SCALE = 16


def make_network(settings: NetworkSettings, features: int, classes: int) -> BagNetwork:
    if settings.method == "attention":
        return AttentionPooling(features, classes, settings.width)
    family = PaperDiffPool if settings.network == "paper" else WeightedDiffPool
    return family(features, classes, settings)


def network_device(device: torch.device) -> torch.device:
    """Apple's GPUs encode patches, but lack operators that the graph needs."""
    return device if device.type == "cuda" else torch.device("cpu")


def _run(network: nn.Module, bag: Bag) -> Output:
    assert isinstance(network, BagNetwork)
    return network(network.standardise(bag.features), bag.adjacency)


class PoolingLesson:
    """One slide a step."""

    anneals, dtype = False, torch.float32

    def __init__(self, bags: BagStore, split: Split, recipe: Recipe) -> None:
        self._bags, self._split, self._recipe = bags, split, recipe
        self.random = torch.Generator().manual_seed(recipe.seed)
        self.labels: Sequence[int] = [split.labels[index] for index in split.training]
        self.steps = len(split.training)
        sample = torch.cat([self._sample(bags[index].features) for index in split.training])
        self.network = make_network(recipe, sample.shape[1], len(split.classes))
        self.network.initialise(sample, self.random)
        self.network.to(bags.device)

    def _sample(self, features: Tensor) -> Tensor:
        order = torch.randperm(len(features), generator=self.random)
        return features[order[: _SAMPLED_PATCHES // self.steps + 1]].cpu()

    def optimiser(self) -> torch.optim.Optimizer:
        rate, named = self._recipe.learning_rate, list(self.network.named_parameters())
        weights = [value for name, value in named if not name.endswith("prototypes")]
        prototypes = [value for name, value in named if name.endswith("prototypes")]
        # The loss hardly pulls on prototypes, so under Adam any decay would shrink them to a point.
        groups = [{"params": weights}, {"params": prototypes, "lr": rate / 10, "weight_decay": 0}]
        return torch.optim.Adam(groups, rate, weight_decay=self._recipe.weight_decay, fused=True)  # type: ignore[arg-type]

    def batches(self, epoch: int, average: nn.Module, progress: Progress) -> Iterator[Batch]:
        device = self._bags.device
        labels = torch.tensor(self._split.labels, device=device)
        order = torch.randperm(self.steps, generator=self.random).tolist()
        # One shift for all of a slide's patches, as another day's stain gives. Without it a network
        # leans on the slide's overall look, and calls unfamiliar normal tissue tumour.
        shifts = torch.randn(self.steps, len(self.network.mean), generator=self.random)
        for step, shift in zip(order, shifts.to(device) * self._recipe.feature_shift, strict=True):
            index = self._split.training[step]
            bag = self._bags[index]
            output = self.network(self.network.standardise(bag.features) + shift, bag.adjacency)
            yield Batch(output.logits[None], labels[index, None], self._penalty(output, bag))

    def _penalty(self, output: Output, bag: Bag) -> Tensor | float:
        total: Tensor | float = 0.0
        graphs = [bag.adjacency, *(level.adjacency for level in output.levels)]
        for level, graph in zip(output.levels, graphs, strict=False):
            if level.assignment is not None and graph and self._recipe.link_loss:
                total = total + self._recipe.link_loss * link_loss(graph, level.assignment)
            if level.assignment is not None and self._recipe.entropy_loss:
                total = total + self._recipe.entropy_loss * entropy_loss(level.assignment)
        return total

    @torch.no_grad()
    def validate(self, average: nn.Module, progress: Progress) -> Verdicts:
        found = []
        for number, index in enumerate(self._split.validation):
            progress.report("Validating", number / len(self._split.validation))
            found.append(_run(average, self._bags[index]).logits)
        logits = torch.stack(found).cpu().double()
        return Verdicts(logits.log_softmax(dim=1), logits.argmax(dim=1))

    @torch.no_grad()
    def evidence_scale(self) -> list[float]:
        """For each class, the usual strength of its evidence on its own training slides."""
        scale = []
        for label in range(len(self._split.classes)):
            own = [index for index in self._split.training if self._split.labels[index] == label]
            strengths = []
            for index in own[:: len(own) // _SLIDES_FOR_SCALE + 1]:
                pooling = _run(self.network, self._bags[index]).levels[0]
                support = patch_evidence(self.network, pooling)[:, label].clamp(min=0)
                strengths.append(float(support.square().sum() / support.sum().clamp(min=1e-9)))
            # A model that has learnt little must not have its faint evidence drawn as strong.
            scale.append(max(float(np.median(strengths)), 1.0))
        return scale


@torch.no_grad()
def explain(
    network: BagNetwork, bag: Bag, evidence_scale: Sequence[float], progress: Progress
) -> tuple[NDArray[np.float64], Explanation]:
    """The slide's probabilities, and the reasons for them."""
    on_device = bag.to(network.mean.device)
    progress.check()
    output = _run(network, on_device)
    assignments = [level.assignment for level in output.levels if level.assignment is not None]
    clusters = np.empty((len(bag.features), len(assignments)), np.int32)
    remoteness = np.empty(clusters.shape, np.float32)
    members = torch.arange(len(bag.features))
    for level, assignment in enumerate(assignments):
        members = assignment.argmax(dim=1).cpu()[members]
        clusters[:, level] = members.numpy() + 1
        for cluster in members.unique():
            progress.check()
            inside = bag.features[members == cluster]
            distances = inside.sub_(inside.mean(dim=0)).norm(dim=1)
            remoteness[(members == cluster).numpy(), level] = distances.numpy()
    evidence = patch_evidence(network, output.levels[0]).cpu().numpy()
    explanation = Explanation(evidence, np.array(evidence_scale, np.float32), clusters, remoteness)
    return output.logits.cpu().double().softmax(dim=0).numpy(), explanation
