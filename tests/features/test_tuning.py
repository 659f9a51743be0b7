"""The quicker forms of the encoders give what timm's own give."""

import copy
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
import timm
import torch
from drawings import field, write_photo
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

import napari_histograph as hg
from napari_histograph.features.encoders import building
from napari_histograph.features.encoders.catalogue import CONVOLUTIONAL
from napari_histograph.features.encoders.tuning import tune
from napari_histograph.features.encoders.winograd import WinogradConv


def relative_error(found, expected):
    return float((found - expected).norm() / expected.norm())


def norms(model):
    return sum(isinstance(part, nn.BatchNorm2d) for part in model.modules())


sides = st.sampled_from([3, 4, 7, 8, 14, 15, 28])


@given(st.integers(1, 70), sides, sides, st.booleans())
@torch.no_grad()
def test_winograds_convolution_is_the_direct_one(count, height, width, bias):
    torch.manual_seed(count)
    conv, images = nn.Conv2d(5, 6, 3, padding=1, bias=bias), torch.randn(count, 5, height, width)
    assert relative_error(WinogradConv(conv)(images), conv(images)) < 1e-4


@pytest.mark.slow
@pytest.mark.parametrize("name", [*CONVOLUTIONAL.values(), "resnet26d"])
@torch.no_grad()
def test_a_tuned_network_gives_the_plain_ones_features(name):
    torch.manual_seed(0)
    plain = timm.create_model(name, num_classes=0).eval()
    for norm in (part for part in plain.modules() if isinstance(part, nn.BatchNorm2d)):
        for values in (norm.weight, norm.bias, norm.running_mean, norm.running_var):
            values.uniform_(0.4, 1.2)
    tuned = tune(copy.deepcopy(plain), 64, torch.device("cpu"), torch.float32)
    assert name.startswith("vgg") or norms(tuned) < norms(plain)
    for images in (torch.randn(5, 3, 112, 112), torch.randn(1, 3, 224, 224)):
        expected = plain(images)
        assert relative_error(tuned(images), expected) < 1e-3
        # Biases dominate an untrained network, so what tells images apart is checked as well.
        assert relative_error(tuned(-images) - tuned(images), plain(-images) - expected) < 0.05


@torch.no_grad()
def test_a_batch_norm_that_its_neighbour_does_not_feed_is_left_alone():
    class Backwards(nn.Sequential):
        def forward(self, images):
            return self[0](self[1](images))

    plain, images = Backwards(nn.Conv2d(3, 3, 1), nn.BatchNorm2d(3)).eval(), torch.randn(2, 3, 8, 8)
    plain[1].running_mean.fill_(2)
    expected = plain(images)
    assert torch.allclose(
        tune(plain, 8, torch.device("cpu"), torch.float32)(images), expected, atol=1e-5
    )


@pytest.mark.parametrize("side", [64, 112, 224])
@torch.no_grad()
def test_vgg_pools_only_by_whole_factors_as_mps_demands(monkeypatch, side):
    pool, images = nn.functional.adaptive_avg_pool2d, torch.randn(2, 3, side, side)
    plain = timm.models.VGG([4, *"MMMMM"], num_classes=0).eval()
    expected = plain(images)

    def strict(maps, size):
        assert maps.shape[-1] % (size if isinstance(size, int) else size[0]) == 0
        return pool(maps, size)

    monkeypatch.setattr(nn.functional, "adaptive_avg_pool2d", strict)
    assert relative_error(building._PooledTimm(plain, False)(images), expected) < 1e-5


def test_two_threads_give_the_features_of_one_and_leave_torchs_count_as_it_was(
    tmp_path, monkeypatch, request
):
    request.addfinalizer(partial(torch.set_num_threads, torch.get_num_threads()))
    path, features = write_photo(tmp_path / "a.png", field()), []
    for count in (1, 2):
        monkeypatch.setenv("HISTOGRAPH_CACHE", str(tmp_path / str(count)))
        torch.set_num_threads(count)
        features.append(hg.patch_graph(path, device="cpu", precision="float32").features.values)
    assert features[1] == pytest.approx(features[0], abs=1e-3)
    with ThreadPoolExecutor(1) as later:
        assert torch.get_num_threads() == later.submit(torch.get_num_threads).result() == 2
