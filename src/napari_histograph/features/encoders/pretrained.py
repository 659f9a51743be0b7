"""What an encoder's name stands for: a network, its weights, and the pixels that it expects."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from napari_histograph.errors import ModelError, SettingsError
from napari_histograph.features.encoders import catalogue, texture
from napari_histograph.features.encoders.weights import find_config, find_weights
from napari_histograph.files.identity import checksum, digest, remembered_checksum

# timm's modules and transformers' model types whose features are a mean over a map of any size.
# Any other network takes whole patches, at the size that it learnt at.
_POOLED_MAPS = (
    *("bit", "convnext", "convnextv2", "densenet", "efficientnet", "mobilenet_v1", "mobilenet_v2"),
    *("mobilenetv3", "nfnet", "regnet", "res2net", "resnest", "resnet", "resnetv2", "senet", "vgg"),
)
# DINOv2 learnt at this size. Its files give 518, the size of a last, short stage.
_DINOV2_SIDE = 224
_PIXELS = "preprocessor_config.json"


@dataclass(frozen=True)
class Pretrained:
    """
    Attributes:
        weights: None for the texture features, which the CPU computes whatever the device.
        input_size: the side that patches are resized to; None if it takes squares as they come.
        configs: a repository's description of the network and then, if apart, of its pixels.
    """

    name: str
    spec: catalogue.EncoderSpec
    weights: Path | None = None
    input_size: int | None = None
    library: Literal["timm", "transformers"] = "timm"
    configs: tuple[Path, ...] = ()

    def checksum(self) -> str:
        if self.weights is None:
            return texture.VERSION
        own, described = remembered_checksum(self.weights), list(map(checksum, self.configs))
        whole = digest(own, described) if described else own
        return digest(whole, "class token") if self.spec.class_token else whole


def look_up(name: str, weights: Path | None) -> Pretrained:
    """Download what is not on disk. `weights` is the user's own copy, if any."""
    spec = catalogue.spec_of(name)
    if name == catalogue.TEXTURE:
        return Pretrained(name, spec)
    if spec.timm_name:
        return Pretrained(spec.timm_name, spec, find_weights(f"timm/{spec.timm_name}", weights))
    if repository := catalogue.REPOSITORY.fullmatch(name):
        return _from_hub(repository[1], spec, weights)
    return _from_timm(name, spec, weights)


def read_config(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, TypeError, ValueError) as error:
        raise ModelError(f"{path}: cannot be read as JSON ({error}). Fetch it again.") from error


def _from_timm(name: str, spec: catalogue.EncoderSpec, weights: Path | None) -> Pretrained:
    import timm

    if name not in timm.list_pretrained() + timm.list_models():
        known = (
            f"\n  {key}: {s.width} features; {s.licence}" for key, s in catalogue.ENCODERS.items()
        )
        raise SettingsError(
            f"There is no encoder called {name!r}. Use {catalogue.TEXTURE}, a timm name, "
            f"owner/name for a model on huggingface.co, or one of these:{''.join(known)}"
        )
    config = timm.get_pretrained_cfg(name)
    if config is None or not config.hf_hub_id:
        raise SettingsError(f"The encoder {name!r} has no pretrained weights.")
    side = _timm_side(name, config.to_dict())
    return Pretrained(name, spec, find_weights(config.hf_hub_id, weights), side)


def _from_hub(repository: str, spec: catalogue.EncoderSpec, weights: Path | None) -> Pretrained:
    path = find_config(repository, "config.json", weights)
    config = read_config(path)
    if "AutoModel" in config.get("auto_map", ()):
        raise ModelError(
            f"{repository}: needs code from its own repository, and Histograph runs none. "
            "Extract its features with another tool, and train on the feature files."
        )
    try:
        if "architecture" in config:
            stated = config.get("pretrained_cfg", config) | config.get("model_args", {})
            side = _timm_side(config["architecture"], stated)
            found = find_weights(repository, weights)
            return Pretrained(repository, spec, found, spec.input_size or side, "timm", (path,))
        kind, configs, side = config["model_type"], [path], spec.input_size
        if not (side and spec.normalisation) or (weights and weights.with_name(_PIXELS).exists()):
            configs.append(find_config(repository, _PIXELS, weights))
        if not side and kind not in _POOLED_MAPS:
            side = _transformers_side(kind, read_config(configs[1]))
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise ModelError(
            f"{path}: does not describe an image model of timm or of transformers ({error!r}). "
            "Choose another encoder."
        ) from error
    found = find_weights(repository, weights)
    return Pretrained(repository, spec, found, side, "transformers", tuple(configs))


def _timm_side(architecture: str, config: dict[str, Any]) -> int | None:
    import timm

    pooled = timm.models.is_model_in_modules(architecture, _POOLED_MAPS)
    if pooled and not config.get("fixed_input_size"):
        return None
    return _usual_side(architecture, _side(config.get("img_size") or config["input_size"]))


def _transformers_side(kind: str, pixels: dict[str, Any]) -> int:
    """What its own preprocessing ends with. Nothing is cropped: that would change the scale."""
    cropped = pixels.get("do_center_crop", True) and pixels.get("crop_size")
    return _usual_side(kind, _side(cropped or pixels["size"]))


def _usual_side(architecture: str, side: int) -> int:
    return min(side, _DINOV2_SIDE) if "dinov2" in architecture else side


def _side(size: Any) -> int:
    """Sizes are written as a number, as a list that ends with the width, or by name."""
    if isinstance(size, dict):
        return int(size.get("width") or size["shortest_edge"])
    return int(size[-1] if isinstance(size, list | tuple) else size)
