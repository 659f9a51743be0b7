"""Where to compute, and in what precision."""

import torch

from napari_histograph.errors import SettingsError
from napari_histograph.features.encoders.catalogue import EncoderSpec, spec_of

_TILE_NETWORKS = EncoderSpec(cuda="float16", cpu="bfloat16")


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
    spec = spec_of(encoder) if encoder else _TILE_NETWORKS
    name = {"cuda": spec.cuda, "cpu": spec.cpu}.get(device.type, "float32")
    return getattr(torch, name if name != "bfloat16" or _has_bfloat16(device) else "float32")


def _has_bfloat16(device: torch.device) -> bool:
    """In the hardware, and not switched off in torch."""
    if device.type == "cuda":
        return not torch.cuda.is_available() or torch.cuda.get_device_capability(device) >= (8, 0)
    enabled = torch.backends.cpu.get_cpu_capability() == "AVX512"
    return enabled and torch.cpu.get_capabilities()["avx512_bf16"]


def network_device(device: torch.device) -> torch.device:
    """Apple's GPUs encode patches, but lack operators that the graph needs."""
    return device if device.type == "cuda" else torch.device("cpu")
