"""Where to compute, and in what precision."""

import torch

from napari_histograph.errors import SettingsError


def pick_device(name: str) -> torch.device:
    """The named device, or for "auto" the best present."""
    counts = {
        "cuda": torch.cuda.device_count() if name != "cpu" and torch.cuda.is_available() else 0,
        "mps": int(torch.backends.mps.is_available()),
        "cpu": 1,
    }
    if name == "auto":
        return torch.device(next(kind for kind, count in counts.items() if count))
    device = torch.device(name)
    if (device.index or 0) >= counts[device.type]:
        raise SettingsError(f"This machine has no {name} device. Use the device auto or cpu.")
    return device


def pick_precision(name: str, device: torch.device) -> torch.dtype:
    """For "auto", half precision wherever the hardware has it: see docs/performance.md."""
    if name != "auto":
        return getattr(torch, name)
    if device.type == "cuda":
        return torch.float16
    native = device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if native else torch.float32
