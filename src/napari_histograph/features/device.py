"""Where to compute, and in what precision."""

import torch

from napari_histograph.errors import SettingsError

# The encoders whose features in bfloat16 pass the rule in docs/performance.md.
_SAFE_IN_BFLOAT16 = ("resnet18",)


def listed_devices(names: str) -> list[str]:
    """Each of a list with commas, or every GPU for "cuda:all"."""
    if names == "cuda:all":
        return [f"cuda:{index}" for index in range(max(torch.cuda.device_count(), 1))]
    return names.split(",")


def pick_device(names: str) -> torch.device:
    """The first device named, or for "auto" the best present."""
    name = listed_devices(names)[0]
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


def pick_precision(name: str, device: torch.device, encoder: str | None = None) -> torch.dtype:
    """For "auto", half precision where the hardware has it and it is known to be safe."""
    if name != "auto":
        return getattr(torch, name)
    if device.type == "cuda":
        return torch.float16
    native = device.type == "cpu" and _has_bfloat16()
    return torch.bfloat16 if native and encoder in (None, *_SAFE_IN_BFLOAT16) else torch.float32


def _has_bfloat16() -> bool:
    """In the processor, and not switched off in torch."""
    return (
        torch.cpu._is_avx512_bf16_supported()
        and torch.backends.cpu.get_cpu_capability() == "AVX512"
    )
