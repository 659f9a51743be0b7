"""3 x 3 convolutions with a fifth of the multiplications, for CPUs that compute in float32.

Winograd's method (Lavin and Gray 2016) gives an m x m tile of the output from the (m + 2) x (m + 2)
tile of input d around it, and the kernel g:

    Y = A^T [(G g G^T) * (B^T d B)] A

The sum over channels is then one matrix product for each of the (m + 2)^2 positions. torch's direct
convolution already runs at the processor's peak, so only doing less arithmetic is quicker. Rounding
errors grow about a hundredfold: harmless in float32, and too much for any half precision.
"""

from functools import cache

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import pad

# Where the polynomials are evaluated. Small, exact numbers keep the rounding small.
_POINTS = (0, 1, -1, 2, -2, 0.5, -0.5, 4)
_TILES = (7, 4)
_LEAST_CHANNELS = 64
# Work is cut into parts of this many values, which stay in the cache, but of enough tiles to be
# worth a pass over the weights.
_PART_VALUES, _LEAST_TILES = 2**19, 64


def suits(conv: nn.Conv2d) -> bool:
    shape = conv.kernel_size, conv.stride, conv.padding, conv.dilation, conv.groups
    return (
        shape == ((3, 3), (1, 1), (1, 1), (1, 1), 1)
        and conv.padding_mode == "zeros"
        and min(conv.in_channels, conv.out_channels) >= _LEAST_CHANNELS
    )


@cache
def _transforms(tile: int) -> tuple[Tensor, Tensor, Tensor]:
    """A^T, G and B^T: evaluation at the points and at infinity, and interpolation from them."""

    def evaluation(terms: int) -> Tensor:
        powers = np.vander(_POINTS[: tile + 1], terms, increasing=True)
        return torch.from_numpy(np.vstack([powers, np.eye(terms)[-1]]))

    return (
        evaluation(tile).T.float(),
        evaluation(3).float(),
        evaluation(tile + 2).inverse().T.float(),
    )


def _both_axes(matrix: Tensor, tiles: Tensor) -> Tensor:
    """M X M^T, over the first two axes."""
    rows, columns = matrix.shape
    half = (matrix @ tiles.reshape(columns, -1)).view(rows, columns, -1)
    return torch.bmm(matrix.expand(rows, -1, -1), half)


class WinogradConv(nn.Module):
    """Stands in for a convolution that `suits`, at inference."""

    def __init__(self, conv: nn.Conv2d) -> None:
        super().__init__()
        self.conv = conv
        self._kernels: dict[int, Tensor] = {}

    def forward(self, images: Tensor) -> Tensor:
        count, channels, height, width = images.shape
        tile = next((tile for tile in _TILES if not (height % tile or width % tile)), None)
        if tile is None:
            return self.conv(images)
        out = images.new_empty(count, height, width, self.conv.out_channels)
        tiles = max(_PART_VALUES // (channels * (tile + 2) ** 2), _LEAST_TILES)
        length = max(tiles * tile**2 // (height * width), 1)
        for part, target in zip(images.split(length), out.split(length), strict=True):
            self._convolve(part.permute(0, 2, 3, 1), tile, target)
        return out.permute(0, 3, 1, 2)

    def _convolve(self, images: Tensor, tile: int, out: Tensor) -> None:
        """From (N, H, W, C) into (N, H, W, K)."""
        gather, _, spread = _transforms(tile)
        side = tile + 2
        tiles = pad(images, (0, 0, 1, 1, 1, 1)).unfold(1, side, tile).unfold(2, side, tile)
        count, down, across, channels = tiles.shape[:4]
        values = _both_axes(spread, tiles.permute(4, 5, 0, 1, 2, 3)).view(side**2, -1, channels)
        values = _both_axes(gather, torch.bmm(values, self._kernel(tile)))
        torch.add(
            values.view(tile, tile, count, down, across, -1).permute(2, 3, 0, 4, 1, 5),
            0 if self.conv.bias is None else self.conv.bias,
            out=out.view(count, down, tile, across, tile, -1),
        )

    def _kernel(self, tile: int) -> Tensor:
        """G g G^T, as (positions, C, K)."""
        if tile not in self._kernels:
            kernel = self.conv.weight.permute(2, 3, 1, 0)
            self._kernels[tile] = _both_axes(_transforms(tile)[1], kernel).view(
                -1, *kernel.shape[2:]
            )
        return self._kernels[tile]
