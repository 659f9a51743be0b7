import numpy as np
import plain_hcgcn
import pytest
import torch
from torch import nn

from napari_histograph.methods.linear.start import LinearStart
from napari_histograph.methods.tiles.augmentation import augment
from napari_histograph.methods.tiles.first_guess import _SHRINKAGE
from napari_histograph.methods.tiles.hcgcn import HCGCN, Cell, TanhSigmoid
from napari_histograph.methods.tiles.networks import TileNetwork
from napari_histograph.methods.tiles.voter import Voter
from napari_histograph.progress import Progress
from napari_histograph.settings import Settings, resolve
from napari_histograph.training.split import Split
from napari_histograph.training.task import Classification


def shaken(network):
    """With batch norms that are not the identity."""
    torch.manual_seed(0)
    for part in network.modules():
        if isinstance(part, nn.BatchNorm1d | nn.BatchNorm2d):
            for value in (part.weight, part.bias, part.running_mean, part.running_var):
                value.data.add_(torch.rand_like(value) / 2)
    return network


@pytest.mark.parametrize("options", [{"preset": "breast"}, {"method": "hcgcn"}])
def test_the_eight_class_network_has_the_papers_size(options):
    network = HCGCN(8, resolve(Settings, **options))
    assert sum(value.numel() for value in network.parameters()) == 2_821_690
    assert network.head.in_features == 716


@pytest.mark.parametrize("transition", [False, True])
@pytest.mark.parametrize("block", ["full", "forget", "residual"])
def test_a_block_and_its_gradient_match_the_equations(block, transition):
    cell = shaken(Cell(20, 8, block, transition)).double()
    x = torch.randn(3, 20, 7, 9, dtype=torch.double, requires_grad=True)
    outputs = cell(x), plain_hcgcn.cell(cell, x, block)
    slopes = [torch.autograd.grad(y.sin().sum(), x)[0] for y in outputs]
    torch.testing.assert_close(*outputs, atol=1e-5, rtol=1e-5)
    torch.testing.assert_close(*slopes, atol=1e-5, rtol=1e-5)


def test_the_plain_block_has_relu_and_dropout_and_no_gates():
    cell, x = shaken(Cell(20, 8, "plain", False)).eval(), torch.randn(2, 20, 6, 6)
    expected = x
    for norm, _, conv in (*cell.squeeze, cell.excite):
        expected = conv(norm(expected).relu())
    torch.testing.assert_close(cell(x), expected)
    assert (cell.train()(x) == 0).any()


def test_the_activation_holds_at_the_extremes():
    x = torch.tensor([-1e30, -50, -1, 0, 1e-3, 2, 50, 1e30])
    torch.testing.assert_close(TanhSigmoid()(x.clone()), x.tanh() * x.sigmoid())


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-5), (torch.bfloat16, 0.02)])
def test_the_quick_copy_votes_as_the_plain_network_does(dtype, tolerance):
    network = shaken(TileNetwork(resolve(Settings, preset="compact"), 3)).eval()
    tiles = torch.randint(256, (5, 45, 45, 3), dtype=torch.uint8)
    images = (tiles.permute(0, 3, 1, 2) - network.mean) / network.deviation
    expected = plain_hcgcn.network(network.model, images).softmax(dim=1).detach().numpy()
    assert Voter(network, dtype, 45)(tiles) == pytest.approx(expected, abs=tolerance)


def test_the_first_guess_finds_the_few_tiles_that_only_abnormal_slides_have():
    slides, abnormal = np.random.default_rng(0).normal(size=(40, 100, 15)), np.arange(40) >= 20
    slides[abnormal, :5, 3] += 4
    slides[:, 50:60, 7] += 6  # As odd, but on every slide.
    tiles = torch.tensor((slides - slides.mean(axis=(0, 1))) / slides.std(axis=(0, 1))).float()
    task, split = Classification("ab", abnormal.astype(int).tolist(), range(40)), Split(range(40))
    start = LinearStart(tiles.__getitem__, task, split, [0], Progress(), shrinkage=_SHRINKAGE)
    assert (tiles[20:] @ start.chosen(range(40))[0]).argmax(dim=1).max() < 5


def test_augmentation_gives_all_eight_orientations_and_jitters_only_if_asked():
    tile, random = (
        torch.arange(10, 130, 10).view(1, 3, 2, 2).byte(),
        torch.Generator().manual_seed(0),
    )
    looks = torch.cat([augment(tile, 0, random) for _ in range(99)]).round()
    expected = {
        np.rot90(flip, n).tobytes() for flip in (tile[0, 0], tile[0, 0].T) for n in range(4)
    }
    assert {look[0].byte().numpy().tobytes() for look in looks} == expected
    assert torch.stack([augment(tile, 0.2, random).mean() for _ in range(20)]).std() > 3
