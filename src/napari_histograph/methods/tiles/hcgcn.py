"""HC-GCN: a gated convolutional network with hybrid connections. It has no graph."""

from typing import Any, cast

import torch
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_eval

from napari_histograph.settings import Block, TileSettings

_DROPOUT = 0.1


class Unit(nn.Sequential):
    """conv(act(BN(x))), without bias."""

    def __init__(
        self, inputs: int, outputs: int, kernel: int, block: Block, groups: int = 1, stride: int = 1
    ) -> None:
        super().__init__(
            nn.BatchNorm2d(inputs),
            nn.ReLU() if block == "plain" else TanhSigmoid(),
            nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, groups=groups, bias=False),
        )


class Gate(nn.Module):
    """z = sum over positions of softmax(conv1x1(x)) * x; mlp(z) = W2 tanh(BN(W1 z + b1)) + b2."""

    def __init__(self, channels: int, reduction: int) -> None:
        super().__init__()
        hidden = channels // reduction
        self.score = nn.Linear(channels, 1)
        self.mlp = nn.Sequential(
            nn.Linear(channels, hidden),
            nn.BatchNorm1d(hidden),
            nn.Tanh(),
            nn.Linear(hidden, channels),
        )

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """From (B, C, H, W), z and mlp(z), each (B, C)."""
        positions = x.flatten(2).mT  # In channels-last order this moves nothing.
        weights = self.score(positions).mT.softmax(dim=2, dtype=torch.float32)
        pooled = (weights.to(x.dtype) @ positions)[:, 0]
        return pooled, self.mlp(pooled)


class Cell(nn.Module):
    """Q = squeeze(X), E = excite(Q), Y = forget(Q) * Q + update(E).

    The other values of `block` are the steps of the paper's ablation: Y = E, with ReLU and dropout;
    Y = Q + E; and Y = forget(Q) * Q + E.
    """

    def __init__(self, inputs: int, outputs: int, block: Block, transition: bool) -> None:
        super().__init__()
        expansion, groups, reduction, stride = (1.5, 1, 4, 2) if transition else (4, 4, 2, 1)
        wide = int(expansion * outputs)
        self.squeeze = nn.Sequential(
            Unit(inputs, wide, 1, block), Unit(wide, outputs, 3, block, groups, stride)
        )
        self.excite = Unit(outputs, outputs, 3, block, groups=outputs)
        self.dropout = nn.Dropout(_DROPOUT) if block == "plain" else None
        self.forget = Gate(outputs, reduction) if block in ("forget", "full") else None
        self.update = Gate(outputs, reduction) if block == "full" else None

    def fuse_batch_norm(self) -> None:
        """For inference: the batch norm of the widest tensor joins the convolution before it."""
        first, second = cast(tuple[Any, Any], self.squeeze)
        first[2], second[0] = fuse_conv_bn_eval(first[2], second[0]), nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        squeezed = self.squeeze(x)
        excited = self.excite(squeezed)
        if self.dropout:
            return self.dropout(excited)
        if self.update:
            excited = torch.add(*self.update(excited))[..., None, None]
        if self.forget:
            return squeezed * self.forget(squeezed)[1].sigmoid()[..., None, None] + excited
        return squeezed + excited


class SegBlock(Cell):
    """concat(X, Y): the dense connection."""

    def forward(self, x: Tensor) -> Tensor:
        return torch.cat([x, super().forward(x)], dim=1)


class HCGCN(nn.Module):
    """A stem, hybrid modules of SEG blocks with transitions between them, and a linear head."""

    def __init__(self, classes: int, settings: TileSettings) -> None:
        super().__init__()
        channels, block = 2 * settings.growth[0], settings.block
        layers: list[nn.Module] = [
            nn.Conv2d(3, channels, 3, stride=2, padding=1, bias=False),
            nn.BatchNorm2d(channels),
            nn.ReLU(inplace=True),
            nn.MaxPool2d(3, stride=2, padding=1),
        ]
        for stage, growth in enumerate(settings.growth):
            if stage:
                layers.append(Cell(channels, channels // 2, block, transition=True))
                channels //= 2
            for _ in range(settings.blocks):
                layers.append(SegBlock(channels, growth, block, transition=False))
                channels += growth
        activation = nn.ReLU() if block == "plain" else TanhSigmoid()
        self.features = nn.Sequential(*layers, nn.BatchNorm2d(channels), activation)
        self.head = nn.Linear(channels, classes)

    def forward(self, images: Tensor) -> Tensor:
        return self.head(self.features(images).mean(dim=(2, 3)))


class TanhSigmoid(nn.Module):
    """Written plainly, it takes half a CPU's time. With no gradient, it overwrites its input."""

    def forward(self, x: Tensor) -> Tensor:
        if not x.is_cpu:
            return x.tanh() * x.sigmoid()
        if x.requires_grad:
            return _WithSlope.apply(x)
        return _tanh(x).mul_(x.sigmoid_())


def _tanh(x: Tensor) -> Tensor:
    """As 2 sigmoid(2x) - 1, since torch's own tanh can be ten times slower than its sigmoid."""
    return (x + x).sigmoid_().mul_(2).sub_(1)


class _WithSlope(torch.autograd.Function):
    """Works out the slope while x is in the cache, and keeps that alone for the way back."""

    @staticmethod
    def forward(context: Any, x: Tensor) -> Tensor:
        tanh, sigmoid = _tanh(x), x.sigmoid()
        y = tanh * sigmoid
        # With t and s for the two factors, dy/dx = s + y (1 - t - s).
        context.save_for_backward(sigmoid.addcmul_(y, tanh.add_(sigmoid).sub_(1), value=-1))
        return y

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Tensor:
        return gradient * context.saved_tensors[0]
