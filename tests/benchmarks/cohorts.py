"""The default on real cohorts, beside attention and a logistic regression, in the same folds."""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from common import SHARED, tool
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import napari_histograph as hg

DATA = SHARED / "data"
PICTURES = {"ucsb": "ucsb", "breakhis-binary": "breakhis", "gastric-srs": "gastric-srs"}


def linear(done):
    """Macro-F1 from each slide's mean features."""
    means = np.array([hg.patch_graph(r.slide).features.values.mean(axis=0) for r in done.records])
    labels, scores = np.array([record.label for record in done.records]), []
    model = make_pipeline(
        StandardScaler(), LogisticRegression(class_weight="balanced", max_iter=999)
    )
    for parts in map(np.array, done.parts):
        calls = labels.copy()
        for test in (parts == name for name in set(parts) - {"training"}):
            calls[test] = model.fit(means[~test], labels[~test]).predict(means[test])
        tested = parts != "training"
        scores.append(f1_score(labels[tested], calls[tested], average="macro"))
    return np.mean(scores)


def pictures(name, folder, repeats):
    options = {"slides": DATA / PICTURES[name], "method": "diffpool,attention", "repeats": repeats}
    done = hg.evaluate(DATA / f"{name}.csv", folder / name, **options)
    for title, method in done.methods.items():
        keys = "macro_f1", "auc", "patient_accuracy", "calibration_error"
        print(name, title, {key: method.scores[key].summary() for key in keys})
    print(name, *done.comparisons(), f"Linear: macro-F1 {linear(done):.3f}", flush=True)


def rare(name, label, share, folder):
    """One slide of each patient, with a class cut down to `share` if that is given."""
    rows = pd.read_csv(DATA / f"tcga/{name}.csv").drop_duplicates("patient")
    if share:
        others, own = rows[rows.label != label], rows[rows.label == label]
        count = round(len(others) * share / (1 - share))
        rows = pd.concat([others, own.sample(count, random_state=1)])
    rows[["slide", "label", "patient"]].to_csv(folder / "rare.csv", index=False)
    hg.evaluate(folder / "rare.csv", folder / name, slides=folder / "tcga", folds=3)
    calls = pd.read_csv(folder / name / "calls.csv")
    for title, part in (("all", calls), ("called", calls[calls.prediction == label])):
        given, true = part[f"p_{label}"].mean(), np.mean(part.label == label)
        print(f"{name}, {title}: {len(part)} slides are given {given:.3f}; {true:.3f} are {label}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cohort", choices=[*PICTURES, "rare"])
    parser.add_argument("--repeats", type=int, default=1)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if given.cohort in PICTURES:
            pictures(given.cohort, Path(folder), given.repeats)
            return
        tool("unpack_tcga.py", Path(folder, "tcga"))
        rare("lung", "LUAD", 0.05, Path(folder))
        rare("stomach-lauren", "diffuse", None, Path(folder))


if __name__ == "__main__":
    main()
