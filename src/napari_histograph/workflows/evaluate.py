"""Does it work on these patients, and is the graph worth it?"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from napari_histograph.cohort.checked import check_cohort
from napari_histograph.cohort.checks import obstacles
from napari_histograph.errors import Cancelled, CohortError, SettingsError
from napari_histograph.evaluation.comparison import Evaluation
from napari_histograph.evaluation.cross_validation import cross_validate
from napari_histograph.evaluation.external_validation import validate_externally
from napari_histograph.evaluation.summary import summarise
from napari_histograph.evaluation.variants import variants
from napari_histograph.exports.evaluation import require_room, write_evaluation
from napari_histograph.files.cache import sweep_cache
from napari_histograph.files.identity import digest
from napari_histograph.keywords import takes
from napari_histograph.models.card import read_card
from napari_histograph.progress import Progress
from napari_histograph.settings import CohortSettings, EvaluateSettings, Runtime, resolve

_WITH_A_MODEL = {"config", *Runtime.model_fields, *CohortSettings.model_fields} - {"start_from"}


@takes(EvaluateSettings)
def evaluate(
    cohort: str | Path,
    out: str | Path,
    *,
    method: str | Sequence[str] | None = None,
    model: str | Path | Sequence[str | Path] | None = None,
    slides: str | Path | None = None,
    overwrite: bool = False,
    progress: Progress | None = None,
    **options: Any,
) -> Evaluation:
    """Cross-validate one or more methods by patient, or test saved models, and write a report.

    A run that was stopped or killed resumes when it is started again.
    """
    folder, progress = Path(out), progress or Progress()
    design = resolve(EvaluateSettings, **options)
    given = {
        name for name, value in {**options, "method": method or None}.items() if value is not None
    }
    if model and (extra := given - _WITH_A_MODEL):
        raise SettingsError(f"A saved model is tested as it is, so {min(extra)} cannot be given.")
    if {"folds", "split"} <= given:
        raise SettingsError("Give either folds or a split, not both.")
    models = [model] if isinstance(model, str | Path) else model or ()
    cards = {Path(each): read_card(Path(each)) for each in models}
    methods = {} if cards else variants(method, options)
    sweep_cache()
    checked = check_cohort(Path(cohort), slides, design, progress)
    if not checked.records:
        raise CohortError(next(obstacles(checked)))
    key = digest(
        [card.identity for card in cards.values()],
        [(name, settings.config().model_dump()) for name, settings in methods.items()],
        (design.folds, design.repeats, design.split, checked.contents),
        [(record.label, record.patient) for record in checked.records],
    )
    require_room(folder, key, overwrite)
    try:
        tested = (
            validate_externally(checked, cards, folder, overwrite, progress)
            if cards
            else cross_validate(checked, methods, design, progress)
        )
        evaluation = summarise(tested, folder, progress)
    except Cancelled:
        raise Cancelled("Stopped. What was finished is kept: start again to go on.") from None
    write_evaluation(evaluation, key, overwrite)
    return evaluation
