"""Does a model find a small focus, and does its evidence point to it?"""

import argparse
import csv

import numpy as np
from common import timed, tool, workspace

import napari_histograph as hg
from napari_histograph.evaluation.bootstrap import resample
from napari_histograph.training.metrics import Calls

VARIANTS = {
    "diffpool": {},
    "attention": {"method": "attention"},
    "max": {"method": "max"},
    "no-linear-start": {"linear_start": False},
    "edges-shuffled": {"shuffle_edges": True},
}


def pointing(cohort, results):
    """Whether each focus has the strongest patch, and how much of each normal image is amber."""
    with (cohort / "foci.csv").open() as file:
        foci = {row.pop("slide"): [int(n) for n in row.values()] for row in csv.DictReader(file)}
    hits, drawn = [], []
    for path in sorted(cohort.glob("test/*/*.jpg")):
        result = hg.load_result(results / path.stem)
        evidence = result.explanation.evidence[:, 1] / result.explanation.evidence_scale[1]
        if path.name in foci:
            *corner, size = foci[path.name]
            offset = result.grid.coords[evidence.argmax()] - corner
            hits.append(((-result.grid.size < offset) & (offset < size)).all())
        else:
            drawn.append(np.mean(evidence > 0.05))
    return hits, drawn


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--focus", type=int, default=2, help="its side, in tiles")
    parser.add_argument("--tiles", type=int, default=7, help="an image's side")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--variants", nargs="+", choices=VARIANTS, default=list(VARIANTS))
    args = parser.parse_args()

    found = {name: [] for name in args.variants}
    for seed in args.seeds:
        with workspace() as folder:
            shape = "--tiles", args.tiles, "--focus", args.focus
            tool("make_cohort.py", folder, *shape, "--seed", seed)
            hg.extract(folder / "train", folder / "features")
            for name in found:
                seconds = timed(hg.train, folder / "train", folder / name, **VARIANTS[name])[1]
                print(f"{name}, seed {seed}: trained in {seconds:.0f} s, from cached features")
            done = hg.evaluate(folder / "test", folder / "out", model=[folder / n for n in found])
            for name, method in done.methods.items():
                calls = method.trial.pooled.calls
                figures = calls.labels, calls.probabilities, calls.calls
                found[name].append((*figures, *pointing(folder, method.trial.results)))
    first = None
    for name, seeds in found.items():
        *calls, hits, drawn = map(np.concatenate, zip(*seeds, strict=True))
        images = np.arange(len(calls[0]))
        draws = resample([(images, Calls(*calls))], images, 0, hg.Progress())
        first = first or draws
        print(
            f"{name}: {np.sum(calls[0] != calls[2])} errors in {len(images)}; macro-F1 "
            f"{draws.estimates()['macro_f1'].summary()}; lead of the first "
            f"{(first - draws).estimates()['macro_f1'].summary(signed=True)}; AUC "
            f"{draws.estimates()['auc'].value:.3f}; foci hit {hits.mean():.0%}; "
            f"drawn on normal {drawn.mean():.1%}"
        )


if __name__ == "__main__":
    main()
