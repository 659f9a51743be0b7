"""The GPU gives the CPU's answers. These run wherever CUDA is present."""

import copy

import numpy as np
import pytest
import torch
from drawings import write_large_bags

import napari_histograph as hg
from napari_histograph.features.encoders.encoder import make_encoder
from napari_histograph.features.encoders.network import encode
from napari_histograph.methods.tiles.networks import TileNetwork
from napari_histograph.methods.tiles.training import replayed
from napari_histograph.settings import ExtractSettings, Settings, resolve

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")


def relative_error(found, expected):
    return np.linalg.norm(found - expected) / np.linalg.norm(expected)


def test_the_default_is_half_precision_close_to_the_cpus_float32(slide):
    on_gpu = hg.patch_graph(slide).features
    on_cpu = hg.patch_graph(slide, device="cpu", precision="float32").features
    assert on_gpu.provenance.precision == "float16"
    assert relative_error(on_gpu.values, on_cpu.values) < 0.005


@pytest.mark.parametrize("device", ["cuda:all", "cuda:0,cuda:0"])
def test_a_batch_spread_over_gpus_gets_the_same_calls(model, cohort, tmp_path, device):
    spread = hg.predict(model, cohort, tmp_path / "spread", device=device).calls
    for name, call in hg.predict(model, cohort, tmp_path / "one", device="cuda").calls.items():
        assert spread[name].probabilities == pytest.approx(call.probabilities, abs=1e-3)


def test_a_model_from_the_gpu_explains_alike_on_the_cpu(model, slide):
    on_gpu = hg.classify(model, slide, device="cuda")
    on_cpu = hg.classify(model, slide, device="cpu", precision="float32")
    assert on_gpu.call.probabilities == pytest.approx(on_cpu.call.probabilities, abs=0.01)
    assert relative_error(on_gpu.explanation.evidence, on_cpu.explanation.evidence) < 0.05
    assert np.mean(on_gpu.explanation.clusters == on_cpu.explanation.clusters) > 0.95


@pytest.mark.parametrize(
    "options", [{}, {"preset": "gastric-he"}, {"method": "attention"}, {"preset": "compact"}]
)
def test_a_seed_repeats_training_on_the_gpu(cohort, tmp_path, options):
    first, second = (
        hg.train(cohort, tmp_path / name, epochs=3, device="cuda", **options).card for name in "ab"
    )
    assert first.checksum == second.checksum


def test_large_slides_are_drawn_from_on_the_gpu(tmp_path):
    cohort = write_large_bags(tmp_path / "train", ("normal", "tumour"), 20, 0)
    first, second = (hg.train(cohort, tmp_path / n, epochs=2, device="cuda").card for n in "ab")
    assert first.scores.macro_f1 == 1
    assert first.checksum == second.checksum


def test_hcgcn_learns_in_mixed_precision_and_votes_alike_on_the_cpu(cohort, slide, tmp_path):
    options = {"preset": "compact", "patch_size": 224, "epochs": 12, "device": "cuda"}
    model = hg.train(cohort, tmp_path / "m", **options).folder
    on_gpu = hg.classify(model, slide, device="cuda")
    on_cpu = hg.classify(model, slide, device="cpu", precision="float32")
    assert on_gpu.call.prediction == "tumour"
    assert on_gpu.votes.probabilities == pytest.approx(on_cpu.votes.probabilities, abs=0.01)


def test_a_replayed_step_has_the_gradients_of_a_plain_one():
    plain = TileNetwork(resolve(Settings, preset="compact"), 3).cuda()
    twin, batches = copy.deepcopy(plain), 255 * torch.rand(3, 8, 3, 64, 64, device="cuda")
    step = replayed(twin, batches[0])
    for batch in batches:
        for network, forward in (plain, plain), (twin, step):
            network.zero_grad()
            forward(batch).square().mean().backward()
    slopes = [network.model.features[0].weight.grad.cpu().numpy() for network in (plain, twin)]
    assert relative_error(*slopes) < 0.01
    torch.testing.assert_close(twin.state_dict(), plain.state_dict(), atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("method", ["hcgcn", "mobilenetv3", "alexnet", "shufflenetv2"])
def test_other_tile_networks_are_timed_and_trained(cohort, tmp_path, method):
    assert hg.estimate(cohort, method=method) > 0
    history = hg.train(cohort, tmp_path / "m", method=method, epochs=2).card.history
    assert history[0].training_loss != history[1].training_loss


def test_running_out_of_memory_halves_the_batch_and_keeps_the_features():
    settings = ExtractSettings(device="cuda", precision="bfloat16")
    encoder = make_encoder(settings, settings)
    batch = torch.randint(256, (512, 112, 112, 3), dtype=torch.uint8)
    torch.cuda.reset_peak_memory_stats()
    (roomy,) = encode(encoder, lambda _: batch, [0])
    needed = torch.cuda.max_memory_allocated() - torch.cuda.memory_allocated()
    torch.cuda.empty_cache()
    allowed = torch.cuda.memory_reserved() + needed / 3
    failures = torch.cuda.memory_stats()["num_ooms"]
    torch.cuda.set_per_process_memory_fraction(allowed / torch.cuda.mem_get_info()[1])
    try:
        (cramped,) = encode(encoder, lambda _: batch, [0])
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert torch.cuda.memory_stats()["num_ooms"] > failures
    assert relative_error(cramped, roomy) < 0.02
