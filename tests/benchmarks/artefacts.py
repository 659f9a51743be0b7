"""Do glass, ink or the names of the classes move a call?"""

import argparse
import shutil

import cv2
import numpy as np
from common import tool, workspace
from PIL import Image

import napari_histograph as hg

METHODS = {"diffpool": {}, "compact": {"preset": "compact"}}


def on_glass(path, out, ink=False):
    """An ellipse of the picture, perhaps with a pen's line along its edge."""
    pixels = np.array(Image.open(path))
    side = len(pixels)
    shape = (side // 2, side // 2), (int(0.48 * side), int(0.42 * side)), 20, 0, 360
    inside = cv2.ellipse(np.zeros((side, side), np.uint8), *shape, 1, -1)
    pixels = np.where(inside[..., None], pixels, np.uint8([241, 239, 243]))
    if ink:
        pen = cv2.ellipse(np.full_like(pixels, 255), *shape, (40, 130, 90), side // 20)
        pixels = (pixels * (cv2.GaussianBlur(pen, None, 3) / 255)).astype(np.uint8)
    out.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(out, quality=92)


def report(title, model, folder, finding="tumour"):
    counts = []
    for label in ("normal", "tumour"):
        calls = [hg.classify(model, path).call for path in (folder / label).iterdir()]
        found = sum(call.prediction == finding for call in calls)
        counts.append(f"{found} of {len(calls)} {label}")
    print(f"{title}: called tumour: {', '.join(counts)}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--method", choices=METHODS, default="diffpool")
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    options = METHODS[given.method]
    with workspace() as folder:
        tool("make_cohort.py", folder, "--images", 60, "--seed", given.seed)
        for path in sorted(folder.glob("t*/*/*.jpg")):
            side, label, name = path.parts[-3:]
            on_glass(path, folder / f"glass-{side}" / label / name)
            ink = (label == "tumour") == (side == "train")
            on_glass(path, folder / f"ink-{side}" / label / name, ink)
        for label, name in (("normal", "z"), ("tumour", "y")):
            shutil.copytree(folder / "train" / label, folder / "renamed" / name)
        model = hg.train(folder / "train", folder / "model", **options).folder
        report("Whole mosaics", model, folder / "test")
        report("On glass", model, folder / "glass-test")
        model = hg.train(folder / "renamed", folder / "renamed-model", **options).folder
        report("Classes named z and y", model, folder / "test", "y")
        model = hg.train(folder / "ink-train", folder / "ink-model", **options).folder
        report("Tumours circled in training, and normals now", model, folder / "ink-test")


if __name__ == "__main__":
    main()
