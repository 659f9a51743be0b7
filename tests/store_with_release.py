"""Store one of everything with the released code, and write down what that code says of it.

test_released.py runs this in the folder to fill, with the release's `src` on the path.
"""

import json
from dataclasses import replace
from pathlib import Path

import shapely
from drawings import field, write_cohort, write_slide, write_tiff

import napari_histograph as hg

RELEASE = "ff4db5b"
MODELS = {
    "diffpool": {"validation_share": 0.5},
    "attention": {"method": "attention", "ensemble": False},
    "rmdl": {"method": "rmdl", "ensemble": False},
    "gcn-max": {"method": "gcn-max", "ensemble": False},
    "paper": {"network": "paper", "ensemble": False},
    "hcgcn": {"preset": "compact", "patch_size": 224, "tile_size": 32},
}
EXACT = {"precision": "float32"}


def main():
    # These are the release's paths, which today's code need not have.
    from napari_histograph.storage import reviews

    from napari_histograph.annotations.annotation import Annotation
    from napari_histograph.workflows.review import save_revision

    write_cohort(Path("cohort"), patients=8)
    write_slide(Path("slides/biopsy.ome.tif"))
    write_tiff(Path("slides/field.tif"), field(672, tumour=True, seed=77), 0.5)
    said = {"source": hg.__file__, "calls": {}}
    for name, options in MODELS.items():
        hg.train("cohort", name, epochs=2, **EXACT, **options)
        said["calls"][name] = hg.classify(name, "slides/field.tif", **EXACT).call.model_dump()
    hg.extract("slides/field.tif", "features", **EXACT)
    hg.evaluate("cohort", "evaluation", folds=2, epochs=1, ensemble=False, **EXACT)
    hg.predict("hcgcn", "slides", "votes", **EXACT)
    hg.predict("diffpool", "slides", "results", **EXACT)

    folder = Path("results/biopsy")
    result = hg.load_result(folder)
    ring = shapely.box(300, 300, 900, 900).difference(shapely.box(500, 500, 600, 600))
    drawn = [Annotation(ring, "Necrosis", "first", (1, 2, 3), {"Grade": 2.0})]
    reviews.save_annotations(folder, result.slide, drawn)
    reviews.name_clusters(folder.parent, result.call.model, {(2, 1): "stroma"})
    revised = hg.rescore(result, tissue=hg.restrict(result, exclude=drawn), **EXACT)
    save_revision(replace(revised, second=hg.load_result("votes/biopsy")), folder)
    hg.decide(folder, "deferred")
    hg.decide(folder, "overridden", "dysplasia", note="a small focus")
    hg.decide("results/field", "accepted")
    said["revised"] = revised.call.model_dump()
    Path("said.json").write_text(json.dumps(said))


if __name__ == "__main__":
    main()
