"""Is a focus of three patches in a thousand found, on slides that also hold stray tissue?

No labelled whole slides are at hand, so these are feature files put together from the quarters of
colon tiles. Slides of both classes have up to three scraps of breast tissue.
"""

import argparse

import h5py
import numpy as np
from common import SHARED, timed, workspace

import napari_histograph as hg

CLASSES = "normal", "tumour"
QUARTERS = {"patch_size": 112, "overlap": 0, "encoding": "whole", "min_tissue": 0.01}


def tiles(images, out):
    """By name, (2, 2, D) features of the quarters of each image's first 224 px."""
    found = {}
    for path in hg.extract(images, out, **QUARTERS).files:
        with h5py.File(path) as file:
            corner = file["features"][:][(file["coords"][:] <= 112).all(axis=1)]
        if len(corner) == 4:
            found[path.stem] = corner.reshape(2, 2, -1)
    return found


def write_slide(path, normal, tumour, stray, args, rng):
    side, own = args.tiles, rng.choice(normal, 60)
    mosaic = rng.choice(own, (side, side))
    for scrap in rng.choice(stray, rng.integers(4)):
        y, x = rng.integers(side - 1, size=2)
        mosaic[y : y + 2, x : x + 2] = scrap
    if path.parent.name == "tumour":
        y, x = rng.integers(side - args.focus, size=2)
        mosaic[y : y + args.focus, x : x + args.focus] = rng.choice(tumour, (args.focus,) * 2)
    quarters = mosaic.swapaxes(1, 2).reshape(2 * side, 2 * side, -1)
    quarters *= np.exp(0.15 * rng.standard_normal(quarters.shape, np.float32))  # No two alike.
    patches = (quarters[1:, 1:] + quarters[:-1, 1:] + quarters[1:, :-1] + quarters[:-1, :-1]) / 4
    path.parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(path, "w") as file:
        file["features"] = patches.reshape(-1, patches.shape[-1])
        file["coords"] = 112 * np.indices(patches.shape[:2]).reshape(2, -1).T[:, ::-1]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tiles", type=int, default=36, help="a slide's side")
    parser.add_argument("--focus", type=int, default=2, help="its side, in tiles")
    parser.add_argument("--seeds", type=int, nargs="+", default=[10, 11, 12])
    parser.add_argument("--methods", nargs="+", default=["diffpool", "attention"])
    args = parser.parse_args()

    with workspace() as out:
        colon = [tiles(SHARED / "data/colon-tiles" / name, out / name) for name in CLASSES]
        stray = list(tiles(sorted(SHARED.glob("data/breakhis/*/*"))[::4], out / "stray").values())
    for seed in args.seeds:
        rng = np.random.default_rng(seed)
        with workspace() as out:
            for side, part in enumerate(("train", "test")):
                # Tiles named g<N>_ are copies of one field, and stay on one side.
                pools = [
                    np.array([v for n, v in c.items() if side != bool((field(n) + seed) % 3)])
                    for c in colon
                ]
                for number in range(40):
                    path = out / part / CLASSES[number % 2] / f"{part}{number}.h5"
                    write_slide(path, *pools, np.array(stray[side::2]), args, rng)
            for method in args.methods:
                model, seconds = timed(hg.train, out / "train", out / method, method=method)
                done = hg.evaluate(out / "test", out / f"{method}-test", model=model.folder)
                found = next(iter(done.methods.values())).scores
                print(
                    f"{method}, seed {seed}: trained in {seconds:.0f} s; macro-F1 "
                    f"{found['macro_f1'].value:.3f}; AUC {found['auc'].value:.3f}"
                )


def field(name):
    return int(name[1:].partition("_")[0])


if __name__ == "__main__":
    main()
