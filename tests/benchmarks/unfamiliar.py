"""Does a breast model flag colon, another magnification and another stain, but not new patients?"""

import argparse
import csv

import numpy as np
from common import SHARED, tool, workspace
from PIL import Image

import napari_histograph as hg
from napari_histograph.results.result import UNFAMILIAR

DATA = {"breakhis": "breakhis-binary.csv", "ucsb": "ucsb.csv"}
CHANGES = {
    "saved again, JPEG 75": lambda image: image,
    "2x larger": lambda image: image.resize((2 * image.width, 2 * image.height)).crop(
        (0, 0, *image.size)
    ),
    "2x smaller": lambda image: Image.fromarray(np.tile(image.reduce(2), (2, 2, 1))),
    "green and blue swapped": lambda image: Image.fromarray(np.array(image)[..., [0, 2, 1]]),
}


def flagged(model, paths):
    return [UNFAMILIAR in hg.classify(model, path).call.flags for path in paths]


def measure(data, folder, seed, folds=5, count=20, changes=CHANGES, **options):
    """Of each kind of image, the share flagged by models that each lack a fifth of patients."""
    with (SHARED / "data" / DATA[data]).open() as file:
        rows = [(SHARED / "data" / data / s, *rest) for s, *rest in list(csv.reader(file))[1:]]
    random = np.random.default_rng(seed)
    patients = random.permutation(sorted({patient for *_, patient in rows})).tolist()
    tool("make_cohort.py", folder / "colon", "--tiles", 4, "--images", count, "--seed", seed)
    colon, size = sorted(folder.glob("colon/*/*/*.jpg")), Image.open(rows[0][0]).size
    for path in colon:
        Image.open(path).crop((0, 0, *size)).save(path, quality=90)
    found = {name: [] for name in ("new patients", "colon", *changes)}
    for fold in range(folds):
        unseen = [row for row in rows if row[2] in patients[fold::5]]
        with (sheet := folder / "train.csv").open("w", newline="") as file:
            csv.writer(file).writerows([("slide", "label", "patient"), *set(rows) - set(unseen)])
        # The flag rests on the slides' looks, and not on how well the network has learnt.
        model = hg.train(sheet, folder / f"{fold}", epochs=1, ensemble=False, **options).folder
        found["new patients"] += flagged(model, [path for path, *_ in unseen])
        found["colon"] += flagged(model, colon)
        for name, change in changes.items():
            for number in random.permutation(len(unseen))[: count // 4]:
                change(Image.open(unseen[number][0])).save(folder / "changed.jpg", quality=75)
                found[name] += flagged(model, [folder / "changed.jpg"])
    return {name: np.mean(flags) for name, flags in found.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    for data in DATA:
        with workspace() as folder:
            shares = measure(data, folder, args.seed)
        print(data, ", ".join(f"{name} {share:.0%}" for name, share in shares.items()), flush=True)


if __name__ == "__main__":
    main()
