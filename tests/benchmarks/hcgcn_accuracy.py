"""HC-GCN on groups that it never saw: colon photographs, and mosaics with a small focus."""

import argparse
import csv
import json

from common import SHARED, timed, tool, workspace
from sklearn.metrics import accuracy_score, f1_score

import napari_histograph as hg


def colon(folder, seed):
    """A fifth of the groups are for the test, and take no part in training or validation."""
    slides = SHARED / "data/colon-tiles"
    paths = sorted(slides.glob("*/*.jpg"))
    group = {path: int(path.name[1:].split("_")[0]) for path in paths}
    test = [path for path in paths if group[path] % 5 == seed % 5]
    with (folder / "train.csv").open("w", newline="") as file:
        rows = [(p, p.parent.name, f"{p.parent.name}-{group[p]}") for p in paths if p not in test]
        csv.writer(file).writerows([("slide", "label", "patient"), *rows])
    return folder / "train.csv", test


def mosaics(folder, seed):
    tool("make_cohort.py", folder, "--tiles", 7, "--seed", seed)
    return folder / "train", sorted(folder.glob("test/*/*.jpg"))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", choices=["colon", "mosaics"])
    parser.add_argument("options", nargs="?", type=json.loads, default={}, help="settings, as JSON")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    args = parser.parse_args()

    for seed in args.seeds:
        with workspace() as folder:
            cohort, test = globals()[args.data](folder, seed)
            options = {"method": "hcgcn", "seed": seed} | args.options
            trained, seconds = timed(hg.train, cohort, folder / "model", **options)
            calls = hg.predict(trained.folder, test, folder / "out").calls.values()
            pair = [path.parent.name for path in test], [call.prediction for call in calls]
            print(
                f"{args.data} {args.options} seed {seed}: accuracy {accuracy_score(*pair):.3f} and "
                f"macro-F1 {f1_score(*pair, average='macro'):.3f} on {len(test)} images; "
                f"epoch {trained.card.best_epoch} kept; trained in {seconds:.0f} s",
                flush=True,
            )


if __name__ == "__main__":
    main()
