"""How far a faster precision moves the probabilities of a model trained on float32 features.

It may be a default only if the mean change is under 0.01 and 99% of calls agree.
"""

import argparse
from pathlib import Path

import numpy as np
from common import workspace

import napari_histograph as hg


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cohort", type=Path, help="a folder of class subfolders to train on")
    parser.add_argument("slides", type=Path, nargs="+", help="slides or folders to classify")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--precision", default="auto")
    parser.add_argument("--preset")
    parser.add_argument("--encoder")
    args = parser.parse_args()

    with workspace() as folder:
        hg.train(
            args.cohort,
            folder / "model",
            device=args.device,
            precision="float32",
            preset=args.preset,
            encoder=args.encoder,
        )
        for slides in args.slides:
            runs = []
            for precision in ("float32", args.precision):
                options = {"device": args.device, "precision": precision, "overwrite": True}
                calls = hg.predict(folder / "model", slides, folder / "out", **options).calls
                runs.append(np.array([call.probabilities for call in calls.values()]))
            change = np.abs(runs[0] - runs[1]).max(axis=1)
            differ = (runs[0].argmax(axis=1) != runs[1].argmax(axis=1)).sum()
            print(
                f"{slides.name}: mean change {change.mean():.4f}, largest {change.max():.4f}, "
                f"{differ} of {len(change)} calls differ"
            )


if __name__ == "__main__":
    main()
