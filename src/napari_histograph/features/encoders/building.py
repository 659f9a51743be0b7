"""Build a pretrained network from the code of timm or transformers, with every weight loaded."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import timm
import torch
from safetensors.torch import load_file
from timm.layers import SwiGLUPacked
from torch import Tensor, nn
from torch.nn.functional import adaptive_avg_pool1d

from napari_histograph.errors import ModelError
from napari_histograph.features.encoders.pretrained import Pretrained, read_config

_SWIGLU = {"mlp_layer": SwiGLUPacked, "act_layer": nn.SiLU}
TRIAL_SIDE = 64
_VGG_MAP_SIDE, _VGG_WIDE_LAYERS, _VGG_PART = 7, 10, 4


class Built(NamedTuple):
    """`model` takes (pixels / 255 - mean) / deviation, and gives (B, D) features."""

    model: nn.Module
    mean: Sequence[float]
    deviation: Sequence[float]


def build(network: Pretrained) -> Built:
    assert network.weights is not None
    try:
        if network.weights.suffix == ".safetensors":
            weights = load_file(network.weights)
        else:  # A pickle may hold tensors and nothing else.
            weights = torch.load(network.weights, map_location="cpu", weights_only=True)
    except Exception as error:  # safetensors, zipfile and pickle each have their own.
        raise ModelError(
            f"{network.weights}: is damaged, or holds more than weights. Fetch it again."
        ) from error
    try:
        built = (_from_timm if network.library == "timm" else _from_transformers)(network, weights)
        if network.configs:
            side = network.input_size or TRIAL_SIDE
            with torch.no_grad():
                built.model(torch.zeros(1, 3, side, side))
    except ModelError:
        raise
    except Exception as error:  # A stranger's description of a network can fail in any way.
        cause = str(error).strip().partition("\n")[0]
        raise ModelError(
            f"{network.name}: {network.library} cannot make an image encoder of it ({cause}). "
            f"Update {network.library}, or choose another encoder."
        ) from error
    return built


def _other_weights(network: Pretrained) -> ModelError:
    return ModelError(
        f"{network.weights}: does not hold the weights of {network.name} as {network.library} "
        "builds it. Choose that model's own file, or another encoder."
    )


def _from_timm(network: Pretrained, weights: dict[str, Tensor]) -> Built:
    source = architecture = network.name
    arguments = network.spec.arguments | (_SWIGLU if network.spec.swiglu else {})
    if network.configs:
        source = f"local-dir:{network.configs[0].parent}"
        architecture = read_config(network.configs[0])["architecture"]
    if architecture.startswith("vit_") and "blocks.0.ls1.gamma" in weights:
        arguments["init_values"] = 1.0  # Makes room for the layer scales, as UNI needs.
    if "dinov2" in architecture:
        arguments["dynamic_img_size"] = True
    model = timm.create_model(source, **arguments).eval()
    try:
        # timm's own loader would pass over missing keys, and leave those weights random.
        model.load_state_dict(weights, strict=True)
    except RuntimeError as error:
        raise _other_weights(network) from error
    model.reset_classifier(0)
    stated = model.pretrained_cfg["mean"], model.pretrained_cfg["std"]
    pooled = _PooledTimm(model, network.spec.class_token).eval()
    return Built(pooled, *(network.spec.normalisation or stated))


class _PooledTimm(nn.Module):
    """A network that pools nothing, as Virchow, gives its class token and its mean patch token."""

    def __init__(self, model: Any, class_token: bool) -> None:
        super().__init__()
        self.model, self.class_token = model, class_token

    def forward(self, pixels: Tensor) -> Tensor:
        if isinstance(self.model, timm.models.VGG):
            return _vgg_features(self.model, pixels)
        if (output := self.model(pixels)).ndim != 3:
            return output
        if self.class_token:
            return output[:, 0]
        return torch.cat([output[:, 0], output[:, self.model.num_prefix_tokens :].mean(1)], 1)


def _vgg_features(model: Any, pixels: Tensor) -> Tensor:
    # The first layers' maps stay in a CPU's cache only a few at a time.
    early, late = model.features[:_VGG_WIDE_LAYERS], model.features[_VGG_WIDE_LAYERS:]
    parts = pixels.split(_VGG_PART) if pixels.is_cpu else [pixels]
    maps = late(torch.cat([early(part) for part in parts]))
    if (side := maps.shape[-1]) < _VGG_MAP_SIDE:
        # Its own pooling up to 7 x 7, as products: MPS pools only by whole factors.
        stretch = adaptive_avg_pool1d(torch.eye(side), _VGG_MAP_SIDE).to(maps)
        maps = (stretch.T @ maps @ stretch).contiguous(memory_format=torch.channels_last)
    return model.forward_head(maps)


def _from_transformers(network: Pretrained, weights: dict[str, Tensor]) -> Built:
    try:
        import transformers
    except ImportError as error:
        raise ModelError(
            f"{network.name} needs transformers. Install it with: pip install transformers"
        ) from error
    described = read_config(network.configs[0])
    if "mask_ratio" in described:
        described["mask_ratio"] = 0.0  # A masked autoencoder would drop tokens at random.
    config = transformers.AutoConfig.for_model(**_without_kernels(described))
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    kind: Any = transformers.MODEL_MAPPING[type(config)]
    model, report = kind.from_pretrained(
        None,
        config=config,
        state_dict=weights,
        dtype=torch.float32,
        output_loading_info=True,
        ignore_mismatched_sizes=True,
    )
    missing = [key for key in report["missing_keys"] if not key.startswith("pooler.dense.")]
    if missing or report["mismatched_keys"]:
        raise _other_weights(network)
    pooled = _Pooled(getattr(model, "vision_model", model)).eval()
    if not network.configs[1:] and network.spec.normalisation:
        return Built(pooled, *network.spec.normalisation)
    pixels = read_config(network.configs[1])
    scale = 255 * pixels.get("rescale_factor", 1 / 255) if pixels.get("do_rescale", True) else 255
    normalised = pixels.get("do_normalize", True)
    mean, deviation = (pixels["image_mean"], pixels["image_std"]) if normalised else (0, 1)
    return Built(pooled, *((torch.tensor(v) / scale).expand(3).tolist() for v in (mean, deviation)))


def _without_kernels(config: dict[str, Any]) -> dict[str, Any]:
    """Without the keys by which transformers would fetch a kernel from the hub, and run it."""
    return {
        key: _without_kernels(value) if isinstance(value, dict) else value
        for key, value in config.items()
        if "implementation" not in key and key != "quantization_config"
    }


class _Pooled(nn.Module):
    """A transformers model's own pooled output, or else its class token."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model
        if hasattr(getattr(model, "pooler", None), "dense"):
            model.pooler = None  # ViT's is a layer that few checkpoints have trained.

    def forward(self, pixels: Tensor) -> Tensor:
        output = self.model(pixel_values=pixels)
        if (pooled := output.get("pooler_output")) is not None:
            return pooled.flatten(1)
        states = output.last_hidden_state
        return states[:, 0] if states.ndim == 3 else states.mean(dim=(2, 3))
