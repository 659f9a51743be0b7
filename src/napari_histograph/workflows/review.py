"""Reopen a result with its review, and record what the reviewer decides."""

from dataclasses import replace
from datetime import datetime
from pathlib import Path

from napari_histograph.cohort.names import spelling_key
from napari_histograph.errors import SettingsError
from napari_histograph.files.discovery import tidy
from napari_histograph.results.result import Call, Result
from napari_histograph.results.review import Decision, Status
from napari_histograph.results.storage import reviews
from napari_histograph.results.storage.result_folder import load_result
from napari_histograph.results.storage.worklist import latest, read_item


def reopen(folder: str | Path) -> Result:
    """A slide's result with its review: corrections, decisions, annotations and cluster names."""
    folder = Path(folder)
    result = load_result(latest(folder)[0])
    return replace(
        result, review=reviews.read_review(folder, result.slide, result.require_call().model)
    )


def decide(
    folder: str | Path,
    status: Status,
    label: str | None = None,
    *,
    note: str = "",
    call: Call | None = None,
) -> Decision:
    """Record a decision on a slide. Earlier ones are kept, and the last one stands.

    Args:
        label: the reviewer's class, for `overridden`. Naming the model's own is accepting it.
        call: the one that the reviewer saw, if not the one in the folder.
    """
    item = read_item(Path(folder))
    call = call or item.call
    if status == "overridden":
        if not spelling_key(label):
            raise SettingsError("Say which class it is, to override the call.")
        known = (name for name in call.classes if spelling_key(name) == spelling_key(label))
        label = next(known, tidy(label or ""))
        status = "accepted" if label == call.prediction else status
    elif status == "noted" and item.decision:  # A new note leaves the decision as it was.
        changes = {"note": note, "time": _now()}
        reviews.add_decision(item.folder, decision := item.decision.model_copy(update=changes))
        return decision
    elif status in ("accepted", "deferred", "noted"):
        label = call.prediction if status == "accepted" else None
    else:
        raise SettingsError(f"status = {status!r}: use accepted, overridden, deferred or noted.")
    decision = Decision(
        status=status,
        label=label,
        note=note,
        time=_now(),
        prediction=call.prediction,
        flags=call.flags,
        model=call.model,
        key=call.key,
        fingerprint=item.slide.fingerprint,
    )
    reviews.add_decision(item.folder, decision)
    return decision


def _now() -> datetime:
    return datetime.now().astimezone().replace(microsecond=0)
