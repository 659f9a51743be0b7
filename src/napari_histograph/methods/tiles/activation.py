"""tanh(x) * sigmoid(x), HC-GCN's activation. Written plainly, it takes half of a CPU's time."""

from typing import Any

import torch
from torch import Tensor, nn


class TanhSigmoid(nn.Module):
    """Where no gradient is needed, it overwrites its input."""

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
