"""The encoders that Histograph knows, one entry each. Any other runs as its own files describe."""

import re
from dataclasses import dataclass, field
from typing import Any, Literal

TEXTURE = "texture"
REPOSITORY = re.compile(r"(?:hf[-_]hub:)?(\w(?:[\w.-]*\w)?/\w(?:[\w.-]*\w)?)", re.ASCII)
Precision = Literal["float32", "float16", "bfloat16"]
Colour = tuple[float, float, float]


@dataclass(frozen=True)
class EncoderSpec:
    """What is left out is taken from the encoder's own files.

    Attributes:
        width: the number of features.
        timm_name: for a short name. Any other name is a repository on huggingface.co.
        normalisation: the mean and deviation of pixels between 0 and 1.
        input_size: the side that patches are resized to.
        class_token: a network that pools nothing gives this alone, without its mean patch token.
        cuda, cpu: the default precision, where the hardware has it.
        autocast: in half precision. Casting the whole network is quicker, but must be measured.
        cpu_batch: quarters in each core's batch.
        swiglu, arguments: what its authors pass to timm by hand, since config.json lacks it.
    """

    width: int | None = None
    licence: str | None = None
    timm_name: str | None = None
    normalisation: tuple[Colour, Colour] | None = None
    input_size: int | None = None
    class_token: bool = False
    cuda: Precision = "float32"
    cpu: Precision = "float32"
    autocast: bool = True
    cpu_batch: int = 16
    swiglu: bool = False
    arguments: dict[str, Any] = field(default_factory=dict, hash=False)


_NON_COMMERCIAL = "CC BY-NC-ND 4.0"
_H_OPTIMUS = (0.707223, 0.578729, 0.703617), (0.211883, 0.230117, 0.177517)
# ResNet-18's precisions pass the rule in docs/performance.md. The others' are those of their
# authors or of TRIDENT.
ENCODERS = {
    "resnet18": EncoderSpec(
        512,
        "BSD 3-Clause",
        "resnet18.tv_in1k",
        cuda="float16",
        cpu="bfloat16",
        autocast=False,
        cpu_batch=32,
    ),
    "densenet121": EncoderSpec(1024, "Apache 2.0", "densenet121.tv_in1k"),
    "vgg16": EncoderSpec(4096, "BSD 3-Clause", "vgg16.tv_in1k", cpu_batch=24),
    "efficientnet_b0": EncoderSpec(1280, "Apache 2.0", "efficientnet_b0.ra_in1k"),
    "bioptimus/H-optimus-0": EncoderSpec(
        1536, "Apache 2.0", normalisation=_H_OPTIMUS, cuda="float16"
    ),
    "bioptimus/H-optimus-1": EncoderSpec(
        1536, _NON_COMMERCIAL, normalisation=_H_OPTIMUS, cuda="float16"
    ),
    "bioptimus/H0-mini": EncoderSpec(
        768, _NON_COMMERCIAL, class_token=True, cuda="float16", swiglu=True
    ),
    "kaiko-ai/midnight": EncoderSpec(
        1536, "MIT", normalisation=((0.5, 0.5, 0.5), (0.5, 0.5, 0.5)), input_size=224
    ),
    "MahmoodLab/UNI": EncoderSpec(1024, _NON_COMMERCIAL, cuda="float16"),
    "MahmoodLab/UNI2-h": EncoderSpec(
        1536,
        _NON_COMMERCIAL,
        cuda="bfloat16",
        swiglu=True,
        arguments={"patch_size": 14, "depth": 24, "num_heads": 24, "embed_dim": 1536}
        | {"num_classes": 0, "mlp_ratio": 2 * 2.66667, "no_embed_class": True, "reg_tokens": 8},
    ),
    "owkin/phikon": EncoderSpec(768, "Owkin's, non-commercial"),
    "owkin/phikon-v2": EncoderSpec(1024, "Owkin's, non-commercial"),
    "paige-ai/Virchow": EncoderSpec(2560, "Apache 2.0", cuda="float16", swiglu=True),
    "paige-ai/Virchow2": EncoderSpec(2560, _NON_COMMERCIAL, cuda="float16", swiglu=True),
}
CONVOLUTIONAL = {name: spec.timm_name for name, spec in ENCODERS.items() if spec.timm_name}


def spec_of(name: str) -> EncoderSpec:
    """The hub ignores case, and timm's prefix for it is optional."""
    if repository := REPOSITORY.fullmatch(name):
        name = next((known for known in ENCODERS if known.lower() == repository[1].lower()), name)
    return ENCODERS.get(name, EncoderSpec())
