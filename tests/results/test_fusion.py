import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from napari_histograph.results.fusion import deciding_tiles, fuse


@pytest.mark.parametrize(
    ("tiles", "rules", "winner"),
    [
        # Sums 1.65, 1.35; products 0.032, 0.038; maxima 0.80, 0.95.
        pytest.param([[0.8, 0.2], [0.8, 0.2], [0.05, 0.95]], [0, 1, 1], 1, id="against sum"),
        # Sums 2.7, 2.3; products 0.039, 0.018; maxima 0.6, 0.7.
        pytest.param([[0.6, 0.4]] * 4 + [[0.3, 0.7]], [0, 0, 1], 0, id="against max"),
        # Sums 1.80, 0.62, 0.58; products 0, 0.0018, 0.0008; maxima 0.9, 0.5, 0.5.
        pytest.param(
            [[0.9, 0.06, 0.04], [0.9, 0.06, 0.04], [0.0, 0.5, 0.5]],
            [0, 1, 0],
            0,
            id="against product",
        ),
        # Sums 1.40, 0.70, 0.90; products 0, 0.0125, 0.0020; maxima 0.70, 0.25, 0.80.
        pytest.param(
            [[0.7, 0.25, 0.05], [0.7, 0.25, 0.05], [0.0, 0.2, 0.8]],
            [0, 1, 2],
            0,
            id="three-way tie",
        ),
        # The maxima tie at 1, and the sums of 1.2 and 1.8 decide for that rule.
        pytest.param([[1, 0], [0, 1], [0.2, 0.8]], [1, 1, 1], 1, id="tied maxima"),
    ],
)
def test_cases_worked_by_hand(tiles, rules, winner):
    fusion = fuse(np.array(tiles, float))
    assert (fusion.rules[0].tolist(), fusion.winners[0]) == (rules, winner)


def test_ten_thousand_tiles_do_not_underflow():
    # A product of 0.8^2 * 0.05 = 0.032 against 0.038 for every three tiles, while the sum says 0.
    tiles = np.tile([[0.8, 0.2], [0.8, 0.2], [0.05, 0.95]], (3334, 1))
    assert not tiles.prod(axis=0).any()
    assert fuse(tiles).rules[0].tolist() == [0, 1, 1]


@given(st.integers(0, 999), st.integers(1, 40), st.integers(2, 8))
def test_groups_fuse_as_each_would_alone_in_any_order(seed, count, classes):
    rng = np.random.default_rng(seed)
    tiles = rng.dirichlet(np.ones(classes), count)
    groups = np.unique(rng.integers(5, size=count), return_inverse=True)[1]
    fusion = fuse(tiles, groups)
    for group, rules in enumerate(fusion.rules.tolist()):
        own = tiles[groups == group]
        assert rules == [rule(own, axis=0).argmax() for rule in (np.sum, np.prod, np.max)]
        assert fusion.winners[group] == max(rules, key=rules.count)


@pytest.mark.parametrize(("fields", "tumour"), [(2, 1), (4, 1), (49, 4), (10_000, 3)])
def test_a_small_tumour_is_not_outvoted(fields, tumour):
    tiles = np.repeat([[0.95, 0.05], [0.1, 0.9]], [4 * (fields - tumour), 4 * tumour], axis=0)
    owners = np.arange(len(tiles)) // 4
    assert fuse(tiles[deciding_tiles(tiles, owners, 0, 3)]).winners[0] == 1
    assert deciding_tiles(tiles, owners, None, 3).all()
