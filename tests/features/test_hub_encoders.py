import json
import sys
import threading
from functools import partial
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import pytest
import timm
import torch
from drawings import field, write_photo
from huggingface_hub import errors
from PIL import Image
from safetensors.torch import save_file
from timm.layers import SwiGLUPacked
from torchvision.transforms.functional import normalize, to_tensor

import napari_histograph as hg
from napari_histograph.errors import ModelError
from napari_histograph.features.encoders import weights
from napari_histograph.features.encoders.catalogue import ENCODERS, EncoderSpec
from napari_histograph.features.encoders.device import pick_precision

PATCH = field()[:224, :224].copy()
MEAN, DEVIATION = (0.7, 0.5, 0.6), (0.2, 0.3, 0.1)
SMALL = {"embed_dim": 48, "depth": 1, "num_heads": 2}


@pytest.fixture
def features(tmp_path):
    path = write_photo(tmp_path / "a.png", PATCH)

    def of(encoder, **options):
        found = hg.patch_graph(path, encoder=encoder, device="cpu", precision="float32", **options)
        assert found.features.provenance.encoding == "whole"
        return found.features.values

    return of


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """A folder that stands in for every repository."""

    def download(_, name):
        if not (tmp_path / name).exists():
            raise errors.EntryNotFoundError(name)
        return tmp_path / name

    monkeypatch.setattr(weights, "try_to_load_from_cache", lambda *_: None)
    monkeypatch.setattr(weights, "hf_hub_download", download)
    return tmp_path


def publish(folder, architecture, stated, by_hand, mean=MEAN, size=224):
    """A timm repository whose config.json says only `stated`, and the network that is in it."""
    torch.manual_seed(0)
    model = timm.create_model(architecture, num_classes=0, **stated, **by_hand).eval()
    pixels = {"mean": mean, "std": DEVIATION, "input_size": [3, size, size]}
    pixels["fixed_input_size"] = size != 224
    config = {"architecture": architecture, "num_classes": 0, "model_args": stated}
    (folder / "config.json").write_text(json.dumps(config | {"pretrained_cfg": pixels}))
    torch.save(model.state_dict(), folder / "pytorch_model.bin")
    return model.requires_grad_(False)


def prepared(mean=MEAN, deviation=DEVIATION):
    return normalize(to_tensor(PATCH), mean, deviation)[None]


def close(expected):
    return pytest.approx(expected.detach().numpy(), abs=1e-3)


def test_dinov2_matches_transformers_on_the_uncropped_patch(features):
    from transformers import AutoImageProcessor, AutoModel

    name = "facebook/dinov2-small"
    inputs = AutoImageProcessor.from_pretrained(name)(
        Image.fromarray(PATCH), do_resize=False, return_tensors="pt"
    )
    assert inputs.pixel_values.shape == (1, 3, 224, 224)
    assert features(name) == close(AutoModel.from_pretrained(name)(**inputs).pooler_output)


def test_a_vit_like_phikon_gives_its_class_token_and_never_random_weights(features, hub):
    from transformers import ViTConfig, ViTModel

    sizes = {"hidden_size": 32, "num_attention_heads": 2, "intermediate_size": 32}
    model = ViTModel(ViTConfig(num_hidden_layers=1, **sizes), add_pooling_layer=False).eval()
    model.save_pretrained(hub)
    pixels = {"image_mean": MEAN, "image_std": DEVIATION, "size": {"height": 224, "width": 224}}
    (hub / "preprocessor_config.json").write_text(json.dumps(pixels))
    assert features("lab/vit") == close(model(prepared()).last_hidden_state[:, 0])
    for change in ({"num_hidden_layers": 2}, {"num_hidden_layers": 1, "intermediate_size": 64}):
        ViTConfig(**sizes | change).save_pretrained(hub)
        with pytest.raises(ModelError, match="does not hold the weights of lab/vit"):
            features("lab/vit")


@pytest.mark.parametrize("name", ["lab/uni", "hf-hub:lab/uni", "hf_hub:lab/uni"])
def test_a_pickled_vit_with_layer_scales_that_its_config_omits_loads_as_uni(features, hub, name):
    model = publish(hub, "vit_tiny_patch16_224", SMALL, {"init_values": 0.5})
    assert features(name) == close(model(prepared()))


def test_virchow_gives_its_class_token_and_mean_patch_token_without_registers(features, hub):
    stated = SMALL | {"global_pool": "", "reg_tokens": 4, "dynamic_img_size": True}
    by_hand = {"mlp_layer": SwiGLUPacked, "act_layer": torch.nn.SiLU}
    tokens = publish(hub, "vit_huge_patch14_224", stated, by_hand)(prepared())
    expected = torch.cat([tokens[:, 0], tokens[:, 5:].mean(1)], 1)
    assert features("paige-ai/Virchow2") == close(expected)


def h0_mini(folder):
    stated = SMALL | {"global_pool": "", "img_size": 224}
    by_hand = {"mlp_layer": SwiGLUPacked, "act_layer": torch.nn.SiLU}
    return publish(folder, "vit_base_patch14_reg4_dinov2", stated, by_hand)(prepared())


def test_h0_mini_gives_its_class_token(features, hub):
    tokens = h0_mini(hub)
    assert features("bioptimus/H0-mini") == close(tokens[:, 0])


def test_a_model_of_version_1_still_gets_h0_minis_mean_token_too(features, hub, monkeypatch):
    tokens = h0_mini(hub)
    for seed, label in enumerate("abab"):
        write_photo(hub / "cohort" / label / f"{seed}.png", field(224, seed=seed))
    with monkeypatch.context() as earlier:
        earlier.setitem(ENCODERS, "bioptimus/H0-mini", EncoderSpec(swiglu=True))
        hg.train(hub / "cohort", hub / "old", encoder="bioptimus/H0-mini", epochs=1, ensemble=False)
    assert features("bioptimus/H0-mini").shape == (1, 48)
    found = hg.classify(hub / "old", hub / "a.png").features.values
    assert found == close(torch.cat([tokens[:, 0], tokens[:, 5:].mean(1)], 1))


def test_midnight_gets_the_colours_and_size_of_its_model_card(features, hub):
    from transformers import Dinov2Config, Dinov2Model

    sizes = {"hidden_size": 32, "num_attention_heads": 2, "num_hidden_layers": 1}
    model = Dinov2Model(Dinov2Config(image_size=518, use_swiglu_ffn=True, **sizes)).eval()
    model.save_pretrained(hub)
    expected = model(prepared([0.5] * 3, [0.5] * 3)).last_hidden_state[:, 0]
    assert features("kaiko-ai/midnight") == close(expected)


def test_a_new_encoder_is_one_entry(features, hub, monkeypatch):
    colours = (0.1, 0.2, 0.3), (0.4, 0.5, 0.6)
    entry = EncoderSpec(48, "MIT", normalisation=colours, class_token=True, arguments={"depth": 2})
    monkeypatch.setitem(ENCODERS, "Lab/New", entry)
    stated = {"embed_dim": 48, "num_heads": 2, "global_pool": ""}
    model = publish(hub, "vit_tiny_patch16_224", stated, {"depth": 2})
    assert features("hf-hub:lab/new") == close(model(prepared(*colours))[:, 0])


def test_half_precision_is_autocast_so_a_large_residual_does_not_overflow(hub):
    model = publish(hub, "vit_tiny_patch16_224", SMALL, {})
    model.pos_embed[..., 0] = 1e5  # The largest float16 is 65,504.
    torch.save(model.state_dict(), hub / "pytorch_model.bin")
    path = write_photo(hub / "a.png", PATCH)
    found = hg.patch_graph(path, encoder="lab/vit", device="cpu", precision="float16").features
    assert found.provenance.precision == "float16"
    assert found.values == close(model(prepared()))


@pytest.mark.parametrize(
    ("encoder", "dtype"),
    [
        ("resnet18", torch.float16),
        ("paige-ai/Virchow2", torch.float16),
        ("hf-hub:MahmoodLab/UNI2-h", torch.bfloat16),
        ("owkin/phikon", torch.float32),
        ("kaiko-ai/midnight", torch.float32),
        ("1aurent/vit_small_patch8_224.lunit_dino", torch.float32),
        ("densenet121", torch.float32),
    ],
)
def test_on_cuda_half_precision_is_chosen_only_where_it_is_known_to_do(encoder, dtype):
    assert pick_precision("auto", torch.device("cuda"), encoder) == dtype


def test_h_optimus_gets_the_colours_of_its_model_card(features, hub):
    model = publish(hub, "vit_giant_patch14_reg4_dinov2", SMALL | {"img_size": 224}, {})
    pixels = prepared((0.707223, 0.578729, 0.703617), (0.211883, 0.230117, 0.177517))
    assert features("bioptimus/H-optimus-0") == close(model(pixels))


def test_timms_dinov2_sees_a_patch_at_224_pixels_not_518(features, hub):
    model = publish(hub, "vit_small_patch14_dinov2", SMALL, {"dynamic_img_size": True}, size=518)
    assert features("lab/dino") == close(model(prepared()))


def test_a_copied_repository_needs_no_hub_and_its_colours_are_in_the_cache_key(
    features, tmp_path, monkeypatch
):
    monkeypatch.delattr(weights, "_fetch")
    for mean in (MEAN, (0.1, 0.1, 0.1)):
        model = publish(tmp_path, "vit_tiny_patch16_224", SMALL, {}, mean)
        save_file(model.state_dict(), tmp_path / "model.safetensors")
        found = features("lab/vit", weights=tmp_path / "model.safetensors")
        assert found == close(model(prepared(mean)))


def test_missing_weights_and_pickled_objects_are_refused(features, hub):
    state = publish(hub, "vit_tiny_patch16_224", SMALL, {}).state_dict()
    torch.save(state | {"note": SimpleNamespace()}, hub / "pytorch_model.bin")
    with pytest.raises(ModelError, match="holds more than weights"):
        features("lab/vit")
    del state["norm.bias"]
    torch.save(state, hub / "pytorch_model.bin")
    with pytest.raises(ModelError, match="does not hold the weights"):
        features("lab/vit")
    (hub / "pytorch_model.bin").unlink()
    with pytest.raises(ModelError, match=r"has no model\.safetensors or pytorch_model\.bin"):
        features("lab/vit")


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ('{"model_type": "dinov2", "auto_map": {"AutoModel": "own.Model"}}', "runs none"),
        ('{"model_type": "bert"}', "has no preprocessor_config"),
        ('{"architecture": "unheard_of", "input_size": [3, 224, 224]}', "timm cannot make"),
        ("{}", "does not describe an image model"),
        ('{"archit', "cannot be read as JSON"),
    ],
)
def test_a_repository_that_is_no_plain_image_model_is_refused(features, hub, config, message):
    (hub / "config.json").write_text(config)
    save_file({"weight": torch.ones(1)}, hub / "model.safetensors")
    with pytest.raises(ModelError, match=message):
        features("lab/other")


@pytest.mark.parametrize(
    ("kind", "message"),
    [
        (errors.GatedRepoError, "must grant access.*huggingface.co/lab/closed.*HF_TOKEN"),
        (errors.RepositoryNotFoundError, "lab/closed: does not exist, or is private"),
    ],
)
def test_a_closed_repository_says_how_to_get_in(features, monkeypatch, kind, message):
    def refuse(*_):
        raise kind("401", response=SimpleNamespace(headers={}, request=None))

    monkeypatch.setattr(weights, "hf_hub_download", refuse)
    with pytest.raises(ModelError, match=message):
        features("lab/closed")


@pytest.mark.parametrize(
    ("status", "message"),
    [
        (403, "no token that gives access"),
        (401, "token|sign in"),
        (400, "Check the name and the conn"),
    ],
)
def test_a_token_that_the_hub_turns_down_is_named_as_the_cause(
    features, monkeypatch, status, message
):
    class Hub(BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.send_error(status)

    with HTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        own = {"endpoint": f"http://127.0.0.1:{server.server_port}", "token": "hf_made_up"}
        monkeypatch.setattr(weights, "hf_hub_download", partial(weights.hf_hub_download, **own))
        with pytest.raises(ModelError, match=message):
            features("lab/closed")
        server.shutdown()


def test_without_transformers_the_message_says_what_to_install(features, monkeypatch, empty_cache):
    monkeypatch.setitem(sys.modules, "transformers", None)
    with pytest.raises(ModelError, match="pip install transformers"):
        features("facebook/dinov2-small", stain="reinhard")
