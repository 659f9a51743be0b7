"""The classifiers that pool a bag of patch features, and the reasons for their calls."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from pkgutil import resolve_name
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from napari_histograph.methods.pooling.bags import Bag
from napari_histograph.methods.pooling.evidence import patch_evidence
from napari_histograph.methods.pooling.network import BagNetwork, Output
from napari_histograph.progress import Progress
from napari_histograph.registry import POOLING
from napari_histograph.results.result import Explanation
from napari_histograph.settings import NetworkSettings
from napari_histograph.training.randomness import SeededInitialisation

# Version 1 had graph layers of its own, whose weights PyTorch Geometric's take as they are.
_RENAMED = {
    r"(embed|assign|last)\.linear\.": r"\1.convolution.lin_l.",
    r"(convolutions\.\d+)\.weight": r"\1.lin.weight",
}


def make_network(settings: NetworkSettings, features: int, outputs: int) -> BagNetwork:
    kind = resolve_name(f"{__package__}.{POOLING[settings.method].network}")
    return kind(features, outputs, settings)


def run(network: BagNetwork, bag: Bag) -> Output:
    return network(network.standardise(bag.features), bag.adjacency)


class Ensemble(nn.ModuleList):
    """Networks of one kind, each trained without another fold. Its logits are their mean."""

    def __init__(
        self, settings: NetworkSettings, features: int, outputs: int, count: int, seed: int = 0
    ) -> None:
        with SeededInitialisation(seed):
            super().__init__(make_network(settings, features, outputs) for _ in range(count))

    def load_state_dict(self, state_dict: Mapping[str, Any], *args: Any, **kwargs: Any) -> Any:
        for old, new in _RENAMED.items():
            state_dict = {re.sub(old, new, key): value for key, value in state_dict.items()}
        return super().load_state_dict(state_dict, *args, **kwargs)

    def __iter__(self) -> Iterator[BagNetwork]:
        return super().__iter__()  # type: ignore[return-value]

    def forward(self, bag: Bag) -> Tensor:
        return torch.stack([run(network, bag).logits for network in self]).mean(dim=0)

    @torch.no_grad()
    def reasons(
        self, bag: Bag, progress: Progress, count: int | None = None
    ) -> tuple[Tensor, Tensor, list[Tensor]]:
        """The logits and evidence of all the networks, or of `count`, and the first's assignments.

        Each network has clusters of its own, so those cannot be averaged.
        """
        logits, evidence = [], []
        assignments: list[Tensor] = []
        for network in islice(self, count):
            progress.check()
            output = run(network, bag)
            levels = output.levels
            logits.append(output.logits)
            evidence.append(patch_evidence(network, levels[0]))
            assignments = assignments or [x.assignment for x in levels if x.assignment is not None]
        return torch.stack(logits).mean(dim=0), torch.stack(evidence).mean(dim=0), assignments


def explain(
    ensemble: Ensemble, bag: Bag, evidence_scale: Sequence[float], progress: Progress
) -> tuple[NDArray[np.float64], Explanation]:
    """The slide's probabilities, and the reasons for them."""
    on_device = bag.to(next(ensemble.parameters()).device)
    logits, evidence, assignments = ensemble.reasons(on_device, progress)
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
    scale = np.array(evidence_scale, np.float32)
    explanation = Explanation(evidence.cpu().numpy(), scale, clusters, remoteness)
    return logits.cpu().double().softmax(dim=0).numpy(), explanation
