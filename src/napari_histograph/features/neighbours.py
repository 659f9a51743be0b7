"""Nearest neighbours in feature space, without an N x N matrix."""

import warnings

import torch
from scipy.cluster.vq import kmeans2
from torch import Tensor

from napari_histograph.progress import Progress

# Up to this many patches every pair is compared. Past it, a patch is compared with the patches of
# the few cells nearest to it, so that time grows about linearly.
EXACT_LIMIT = {"cpu": 6_000, "cuda": 200_000}
_CELL_SIZE, _CELLS_SEARCHED = 400, 10
_SAMPLED_PER_CENTRE = 64
_BLOCK_PAIRS = 2**24
_STAGE = "Building the graph"
# A centre with no points stays where it is, which does no harm.
warnings.filterwarnings("ignore", "One of the clusters is empty")


def nearest(points: Tensor, count: int, progress: Progress) -> Tensor:
    """(N, count + 1) indices of each point's nearest, itself among them. -1 marks a gap."""
    points = points - points.mean(dim=0)  # Centring keeps float32 distances accurate.
    if len(points) <= EXACT_LIMIT[points.device.type]:
        return _closest(points, points, count + 1, progress)[1]
    return _through_cells(points, count + 1, progress)


def _closest(
    queries: Tensor, points: Tensor, count: int, progress: Progress
) -> tuple[Tensor, Tensor]:
    """Indices of the closest points, and their squared distances less the query's own norm."""
    norms = points.square().sum(dim=1)
    blocks = queries.split(max(_BLOCK_PAIRS // len(points), 1))
    found = []
    for number, block in enumerate(blocks):
        progress.report(_STAGE, number / len(blocks))
        found.append(torch.addmm(norms, block, points.T, alpha=-2).topk(count, largest=False))
    return torch.cat([best.values for best in found]), torch.cat([best.indices for best in found])


def _through_cells(points: Tensor, count: int, progress: Progress) -> Tensor:
    quiet = progress.silent()
    # The seed is fixed, because a slide has one graph.
    random = torch.Generator().manual_seed(0)
    centres = k_means(points, max(len(points) // _CELL_SIZE, 1), random, progress=quiet)
    searched = _closest(points, centres, min(_CELLS_SEARCHED, len(centres)), quiet)[1]
    members, visitors = _by_cell(searched[:, :1], len(centres)), _by_cell(searched, len(centres))
    scores = points.new_full((len(points), count), torch.inf)
    best = torch.full_like(scores, -1, dtype=torch.long)
    for cell, (inside, asking) in enumerate(zip(members, visitors, strict=True)):
        progress.report(_STAGE, cell / len(centres))
        if len(inside):
            score, found = _closest(points[asking], points[inside], min(count, len(inside)), quiet)
            scores[asking], kept = torch.cat([scores[asking], score], 1).topk(count, largest=False)
            best[asking] = torch.cat([best[asking], inside[found]], 1).gather(1, kept)
    return best


def k_means(
    points: Tensor,
    count: int,
    generator: torch.Generator,
    rounds: int = 5,
    progress: Progress | None = None,
) -> Tensor:
    """(count, D) centres. On the CPU, where sums have a fixed order and so a seed repeats."""
    order = torch.randperm(max(len(points), count), generator=generator) % len(points)
    sample = points[order[: count * _SAMPLED_PER_CENTRE]].cpu().numpy()
    centres = sample[:count]
    for _ in range(rounds):  # One at a time, so that a stop need not wait for all.
        (progress or Progress()).check()
        centres = kmeans2(sample, centres, 1, minit="matrix", check_finite=False)[0]
    return torch.from_numpy(centres).to(points.device)


def _by_cell(cells: Tensor, count: int) -> tuple[Tensor, ...]:
    """For each cell, the rows of `cells` that name it."""
    flat = cells.flatten()
    rows = flat.argsort(stable=True) // cells.shape[1]
    return rows.split(flat.bincount(minlength=count).tolist())
