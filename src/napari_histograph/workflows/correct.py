"""A person's corrections to a slide, the call that follows from them, and a second opinion."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from napari_histograph.annotations.annotation import Annotation, cover
from napari_histograph.errors import ModelError
from napari_histograph.files.identity import same_slide
from napari_histograph.models.card import read_card
from napari_histograph.results.result import Result, require_same_classes
from napari_histograph.slides.tissue.detection import Tissue


def restrict(
    result: Result,
    *,
    include: Sequence[Annotation] | None = None,
    exclude: Sequence[Annotation] = (),
) -> Tissue:
    """The result's tissue that lies inside `include`, if that is given, and outside `exclude`."""
    mask, size = result.tissue.mask, (result.slide.width, result.slide.height)
    if include is not None:
        mask = mask & cover(include, mask.shape, *size)
    return replace(result.tissue, mask=mask & ~cover(exclude, mask.shape, *size), repainted=True)


def rescore(earlier: Result, **arguments: Any) -> Result:
    """Call a result's slide again with its own model or models, for another `tissue` or `region`.

    Only what is new is computed. The other arguments are those of `classify`.
    """
    from napari_histograph.workflows.predict import classify

    call, mpp = earlier.require_call(), earlier.slide.mpp
    if (
        earlier.model is None
        or not earlier.model.exists()
        or (read_card(earlier.model).identity != call.model)
    ):
        raise ModelError(
            f"The model of this call is no longer at {earlier.model}. Choose it in Classify."
        )
    same: dict[str, Any] = {"slide": earlier.slide.path, "slide_mpp": mpp, "region": earlier.region}
    same["tissue"] = earlier.tissue if earlier.tissue.repainted else None
    # What the user said of a model with no pixel size shows in the scale that it worked at.
    scale: dict[str, Any] = {"model_mpp": mpp and round(mpp * earlier.grid.scale, 9)}
    result = classify(earlier.model, earlier=earlier, **same | arguments | scale)
    if earlier.second:
        second = rescore(earlier.second, **same | arguments | {"preview": None})
        result = compare(result, second)
    return replace(result, review=earlier.review)


def compare(result: Result, second: Result) -> Result:
    """Give a result another model's as its second opinion."""
    if not same_slide(second.slide.fingerprint, result.slide.fingerprint):
        raise ModelError(f"{second.slide.path}: is another slide than {result.slide.path}.")
    require_same_classes(result.require_call().classes, second.require_call().classes)
    return replace(result, second=replace(second, second=None))
