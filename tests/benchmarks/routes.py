"""Seconds for each job through the API, the command and the widget, on inputs of two sizes.

Each route extracts into an empty cache, and its later jobs use those features. It needs a display.
"""

import shutil
import subprocess
import sys
from collections import defaultdict

from common import generated, options, timed, tool, trained, workspace
from large_slide import apart

import napari_histograph as hg

SIZES = {"small": (8192, 40), "large": (26_000, 400)}
FORMATS = ("geojson", "ome-zarr", "png", "report")


def api(slide, cohort, model, out):
    hg.classify(model, next(cohort.glob("*/*")), slide_mpp=0.5)  # Imports are not the API's cost.
    jobs = {
        "open": lambda: hg.info(slide),
        "tissue": lambda: hg.find_patches(slide),
        "extract": lambda: hg.extract(slide, out / "features"),
        "graph": lambda: hg.patch_graph(slide),
        "predict": lambda: hg.predict(model, slide, out / "results"),
        **{f: lambda f=f: hg.export(out / "results" / slide.stem, f, out / f) for f in FORMATS},
        "train": lambda: hg.train(cohort, out / "model"),
        "evaluate": lambda: hg.evaluate(cohort, out / "evaluation"),
    }
    return {name: timed(job)[1] for name, job in jobs.items()}


def command(slide, cohort, model, out):
    result = out / "results" / slide.stem
    jobs = {
        "open": ["info", slide],
        "extract": ["extract", slide, "--out", out / "features"],
        "predict": ["predict", model, slide, "--out", out / "results"],
        **{f: ["export", result, "--format", f, "--out", out / f] for f in FORMATS},
        "train": ["train", cohort, "--out", out / "model"],
        "evaluate": ["evaluate", cohort, "--out", out / "evaluation"],
    }
    program, quiet = [sys.executable, "-m", "napari_histograph"], {"capture_output": True}
    return {n: timed(subprocess.run, program + j, check=True, **quiet)[1] for n, j in jobs.items()}


def widget(slide, cohort, model, out):
    import napari
    from stalls import Watch

    from napari_histograph._napari.widgets.train.evaluation_form import NOTHING
    from napari_histograph._napari.window import furnish

    viewer = napari.Viewer()
    widgets = view, train, classify, _ = list(furnish(viewer, None, model).values())
    watch = Watch(widgets)
    train.cohort.folder.value, train.options.rivals.value = cohort, NOTHING
    train.cohort.patients.value = "Not known, or one slide each"
    train.out.value, train.options.out.value = out / "model", out / "evaluation"
    classify.export.folder.value = out / "exported"
    watch(lambda: None, least=1.5)
    jobs = {
        "open": lambda: (view.workspace.open(slide), viewer.screenshot(flash=False)),
        "tissue": view.tissue_button.click,
        "extract": view.graph_button.click,
        "graph": view.graph_button.click,
        "predict": classify.classify_button.click,
        "all exports": classify.export.button.click,
        "train": train.train_button.click,
        "evaluate": train.evaluate_button.click,
    }
    seconds = {name: watch(job)[0] for name, job in jobs.items()}
    viewer.close()
    assert all((out / name).exists() for name in ("exported", "model", "evaluation"))
    return seconds


def main():
    parser = options(__doc__)
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=list(SIZES))
    args = parser.parse_args()
    model, table = apart(trained, args.folder), defaultdict(dict)
    for size in args.sizes:
        side, images = SIZES[size]
        slide, cohort = generated(args.folder, side, args.seed), args.folder / f"cohort-{size}"
        shutil.rmtree(cohort, ignore_errors=True)
        tool(
            "make_cohort.py", cohort, "--tiles", 3, "--images", images * 3 // 2, "--seed", args.seed
        )
        for route in (api, command, widget):
            with workspace() as out:
                for job, seconds in apart(route, slide, cohort / "train", model, out).items():
                    table[job][size, route.__name__] = f"{seconds:.1f}"
    columns = [(size, route) for size in args.sizes for route in ("api", "command", "widget")]
    print("| |", " | ".join(map(", ".join, columns)), "|")
    for job, cells in table.items():
        print(f"| {job} |", " | ".join(cells.get(column, "") for column in columns), "|")


if __name__ == "__main__":
    main()
