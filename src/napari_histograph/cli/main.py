"""The commands. Each gathers its options, calls a workflow and prints what that returns."""

import logging
import os
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

import napari_histograph as api
from napari_histograph.cli import options as o
from napari_histograph.cli.terminal import conclude, progress_bars
from napari_histograph.errors import Cancelled, HistographError, SettingsError, SlideError

app = typer.Typer(
    help="Train a slide classifier, and see why it calls a slide as it does. For research only.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
_NOT_PASSED_ON = ("json", "gui", "more", "settings")


def main() -> None:
    # These libraries log what our own messages say better.
    for library in ("tifffile", "huggingface_hub"):
        logging.getLogger(library).addHandler(logging.NullHandler())
    # A terminal that cannot show a name's letters must not cost the user the outcome.
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        app(prog_name="histograph")
    except HistographError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(130 if isinstance(error, Cancelled) else 1 if isinstance(error, SlideError) else 2)


def _run(workflow: str, arguments: dict[str, Any]) -> Any:
    """A command's parameters are named as its workflow's, and are passed on as they are."""
    with progress_bars() as progress:
        given = {name: value for name, value in arguments.items() if name not in _NOT_PASSED_ON}
        return getattr(api, workflow)(progress=progress, **given, **arguments["settings"])


def _has_display() -> bool:
    return sys.platform != "linux" or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY")))


@app.command()
@o.settings("device", "weights")
def demo(
    gui: Annotated[bool, typer.Option(help="Open the viewer on the result.")] = True,
    out: Annotated[Path | None, typer.Option(help="Default: a folder in the cache.")] = None,
    json: o.Json = False,
    **settings: Any,
) -> None:
    """Draw a synthetic cohort and slide, train both classifiers, and open the result."""
    demos, lines, facts = _run("demo", locals()), [], {}
    for done in demos:
        lines += [
            *done.card.summary(),
            f"The synthetic slide was called {done.call.summary()}.",
            f"Model:   {done.model}\nResult:  {done.result}\nPicture: {done.picture}\n",
        ]
        facts[done.call.method] = {
            "model": done.model,
            "result": done.result,
            "prediction": done.call.prediction,
        }
    conclude(json, facts, lines)
    if gui and _has_display():
        print("To see HC-GCN's votes, drop its result folder on the window.", file=sys.stderr)
        api.view(demos[0].result, model=demos[0].model)
    elif gui:
        print("There is no display, so the viewer was not opened.", file=sys.stderr)


@app.command()
def view(
    slide: Annotated[
        Path | None, typer.Argument(help="A slide, its result, or a folder of results to review.")
    ] = None,
    model: Annotated[Path | None, typer.Option(help="A model to choose in Classify.")] = None,
) -> None:
    """Open napari with Histograph's widgets."""
    if not _has_display():
        raise SettingsError("There is no display for the viewer. The other commands need none.")
    api.view(slide, model=model)


@app.command()
def info(slide: Path, slide_mpp: o.SlideMpp = None, json: o.Json = False) -> None:
    """Show a slide's size, levels and pixel size."""
    header = api.info(slide, slide_mpp=slide_mpp)
    conclude(json, header.model_dump(mode="json"), [header.summary()])


@app.command()
@o.settings(*o.COHORT, "slide_mpp")
def check(
    cohort: o.Cohort, slides: o.SlidesFolder = None, json: o.Json = False, **settings: Any
) -> None:
    """Count a cohort's slides, classes and patients, and list its problems."""
    checked = _run("check", locals())
    conclude(json, asdict(checked), checked.summary())
    raise typer.Exit(1 if checked.problems else 0)


@app.command()
@o.settings(*o.EXTRACTION, "scheduler")
def extract(
    slides: o.Slides,
    out: Annotated[Path, typer.Option(help="The folder for one .h5 file a slide.")],
    overwrite: o.Overwrite = False,
    json: o.Json = False,
    **settings: Any,
) -> None:
    """Write patch features, in TRIDENT's layout."""
    done = _run("extract", locals())
    facts = {"slides": len(done.files), "patches": done.patches, "seconds": done.seconds}
    line = f"Slides: {len(done.files)}. Patches: {done.patches:,}. Seconds: {done.seconds:.1f}."
    conclude(json, facts, [line], done.failures)


@app.command()
@o.settings(*o.TRAINING)
def train(
    cohort: o.Cohort,
    out: Annotated[Path, typer.Option(help="The folder to save the model in.")],
    slides: o.SlidesFolder = None,
    overwrite: o.Overwrite = False,
    json: o.Json = False,
    **settings: Any,
) -> None:
    """Train a classifier. Ctrl-C stops it and keeps the best model so far."""
    done = _run("train", locals())
    facts = done.card.model_dump(
        mode="json", include={"classes", "scores", "caveats", "best_epoch"}
    )
    facts |= {"model": done.folder, "validation": done.validation, "warnings": done.warnings}
    lines = [*done.card.summary(), *done.warnings, f"Saved in {done.folder}"]
    conclude(json, facts, lines, done.failures)


@app.command()
@o.settings(*o.EVALUATION, *o.TRAINING, "model_mpp")
def evaluate(
    cohort: o.Cohort,
    out: Annotated[Path, typer.Option(help="The folder for the report and its tables.")],
    more: Annotated[list[str] | None, typer.Argument(hidden=True)] = None,
    model: Annotated[
        list[Path] | None,
        typer.Option(help="Test this model, or compare several, instead of training."),
    ] = None,
    slides: o.SlidesFolder = None,
    method: o.Methods = None,
    overwrite: o.Overwrite = False,
    json: o.Json = False,
    **settings: Any,
) -> None:
    """Score methods on patients that they never saw, and write a report. A stopped run resumes."""
    if more and not method:
        raise SettingsError(f"{more[0]}: give one cohort, and methods after --method.")
    method = [*(method or ()), *(more or ())]  # So that `--method diffpool attention` works.
    done = _run("evaluate", locals())
    from napari_histograph.training.metrics import METRICS

    methods = {
        name: {key: each.scores[key].value if key in each.scores else None for key in METRICS}
        for name, each in done.methods.items()
    }
    facts = {"methods": methods, "caveats": done.caveats, "report": done.report}
    conclude(
        json, facts, [*done.findings(), *done.caveats, f"Report: {done.report}"], done.failures
    )


@app.command()
@o.settings(*o.PATIENTS, *o.MACHINE, "model_mpp", "scheduler")
def predict(
    model: Annotated[Path, typer.Argument(help="A folder from `train`.")],
    slides: Annotated[
        list[Path], typer.Argument(help="Slides or folders, and any sheet of their patients.")
    ],
    out: Annotated[Path, typer.Option(help="The folder for the results.")],
    more: Annotated[
        Path | None, typer.Option("--slides", help="Where a sheet's slides are, as for `train`.")
    ] = None,
    overwrite: o.Overwrite = False,
    json: o.Json = False,
    **settings: Any,
) -> None:
    """Classify slides. Those already classified in the same way are skipped."""
    slides = [*slides, *filter(None, [more])]
    done = _run("predict", locals())
    calls = {
        name: {"prediction": call.prediction, "probabilities": call.by_class, "flags": call.flags}
        for name, call in done.calls.items()
    }
    lines = [f"{name}: {call.summary()}" for name, call in done.calls.items()]
    facts = {"slides": len(calls), "predictions": calls, "warnings": done.warnings}
    conclude(json, facts, [*lines, *done.warnings, f"Saved in {out}"], done.failures)


@app.command()
def export(
    result: Annotated[
        Path,
        typer.Argument(help="One slide's folder from `predict`; for labels, the folder of all."),
    ],
    format: Annotated[
        str, typer.Option(help="geojson, ome-zarr, png, report, csv, regions or labels.")
    ],
    out: Annotated[Path, typer.Option(help="The file to write.")],
    slide: Annotated[Path | None, typer.Option(help="The slide, if it has moved.")] = None,
    annotations: Annotated[
        Path | None, typer.Option(help="QuPath, ASAP or ImageScope outlines to add.")
    ] = None,
    overwrite: o.Overwrite = False,
    json: o.Json = False,
) -> None:
    """Write a result for QuPath, as a picture, or as a report."""
    if format == "labels":
        from napari_histograph.exports.labels import write_labels

        conclude(json, {"path": out}, [f"Saved {out}"], write_labels(result, out, overwrite))
        return
    options: dict[str, Any] = {"slide": slide, "annotations": annotations, "overwrite": overwrite}
    path = api.export(result, format, out, **options)  # type: ignore[arg-type]
    conclude(json, {"path": path}, [f"Saved {path}"])


@app.command()
def cache(
    clear: Annotated[
        bool, typer.Option("--clear", help="Delete features and checkpoints.")
    ] = False,
    json: o.Json = False,
) -> None:
    """Show where the cache is and how full, or clear it."""
    use = api.cache(clear=clear)
    conclude(json, asdict(use), [use.summary()])
