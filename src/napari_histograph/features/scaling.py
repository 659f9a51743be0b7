"""Bring features to one scale."""

from torch import Tensor


def signed_root(features: Tensor) -> Tensor:
    """An encoder's features have long tails, which would otherwise rule any mean or distance."""
    return features.abs().sqrt_().copysign_(features)


def deviations(rows: Tensor) -> Tensor:
    """Each column's standard deviation. One that hardly varies must not become huge on new rows."""
    deviation = rows.std(dim=0, correction=0)
    return deviation.clamp(min=0.1 * float(deviation.mean()) + 1e-6)
