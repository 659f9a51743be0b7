"""Each patch's signed contribution to each class."""

import torch
from torch import Tensor

from napari_histograph.methods.pooling.adjacency import Sparse
from napari_histograph.methods.pooling.network import BagNetwork, Pooling

_STEPS = 64


def patch_evidence(network: BagNetwork, pooling: Pooling) -> Tensor:
    """(N, classes), whose mean over patches is the slide's logits less their mean.

    The first pooling is linear in the patches, so what its clusters contribute divides exactly
    among them. That is found by integrated gradients over the small rest of the network, starting
    from a slide of average training patches. What that slide itself scores is shared out by each
    patch's weight.

    Scaling by N makes evidence a density: a slide twice the size has the same values.
    """
    lone = Sparse.from_pairs(torch.empty(0, 2, dtype=torch.long), 1).to(network.mean.device)
    average = network.pool(torch.zeros_like(network.mean)[None], lone).embeddings
    totals = pooling.weights.sum(dim=0)[:, None]
    start, end = totals * average, pooling.values
    along = (torch.arange(_STEPS, device=end.device)[:, None, None] + 0.5) / _STEPS
    with torch.enable_grad():
        path = torch.lerp(start, end, along).requires_grad_()
        scores = _centred(network.classify(path, pooling).logits).mean(dim=0)
        slopes = [torch.autograd.grad(score, path, retain_graph=True)[0].sum(0) for score in scores]
    offsets = pooling.embeddings - average
    moved = torch.stack([(offsets @ slope.T * pooling.weights).sum(dim=1) for slope in slopes], 1)
    rest = _centred(network.classify(end, pooling).logits) - moved.sum(dim=0)
    shares = pooling.weights @ (pooling.mass / totals.clamp(min=1e-12))
    return (moved + shares * rest) * len(moved)


def _centred(logits: Tensor) -> Tensor:
    return logits - logits.mean(dim=-1, keepdim=True)
