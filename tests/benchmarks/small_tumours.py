"""Does a model find a focus that is 8% of the image, and does its evidence point to it?"""

import argparse
import csv

import numpy as np
from common import timed, tool, workspace
from sklearn.metrics import f1_score

import napari_histograph as hg

VARIANTS = {
    "diffpool": {},
    "attention": {"method": "attention"},
    "no-shift": {"feature_shift": 0},
    "gastric-he": {"preset": "gastric-he"},
}


def measure(cohort, model, device="auto"):
    """Macro-F1, the share of foci hit by the strongest patch, and the area drawn as tumour."""
    with (cohort / "foci.csv").open() as file:
        foci = {row.pop("slide"): [int(n) for n in row.values()] for row in csv.DictReader(file)}
    truth, calls, hits, drawn = [], [], [], {"normal": [], "tumour": []}
    for path in sorted(cohort.glob("test/*/*.jpg")):
        result = hg.classify(model, path, device=device)
        truth.append(path.parent.name)
        calls.append(result.call.prediction)
        evidence = result.explanation.evidence[:, 1] / result.explanation.evidence_scale[1]
        drawn[path.parent.name].append(np.mean(evidence > 0.05))
        if path.name in foci:
            *corner, size = foci[path.name]
            offset = result.grid.coords[evidence.argmax()] - corner
            hits.append(((-result.grid.size < offset) & (offset < size)).all())
    return {
        "macro-F1": f1_score(truth, calls, average="macro"),
        "foci hit": np.mean(hits),
        "drawn on normal": np.mean(drawn["normal"]),
        "drawn on tumour": np.mean(drawn["tumour"]),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--variants", nargs="+", choices=VARIANTS, default=list(VARIANTS))
    parser.add_argument("--device", default="auto")
    args = parser.parse_args()

    for seed in args.seeds:
        with workspace() as folder:
            tool("make_cohort.py", folder, "--tiles", 7, "--seed", seed)
            for name in args.variants:
                options = VARIANTS[name] | {"seed": seed, "device": args.device}
                _, seconds = timed(hg.train, folder / "train", folder / name, **options)
                figures = measure(folder, folder / name, args.device)
                listed = ", ".join(f"{key} {value:.3f}" for key, value in figures.items())
                print(f"seed {seed}, {name}: {listed}; trained in {seconds:.0f} s", flush=True)


if __name__ == "__main__":
    main()
