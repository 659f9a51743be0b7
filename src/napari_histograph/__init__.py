"""Histograph's Python API. Each name is imported on first use, so that napari starts quickly."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.2.0"

if TYPE_CHECKING:
    from napari_histograph.annotations.qupath import write_annotations as write_annotations
    from napari_histograph.annotations.reading import read_annotations as read_annotations
    from napari_histograph.errors import HistographError as HistographError
    from napari_histograph.files.cache import cache as cache
    from napari_histograph.progress import Progress as Progress
    from napari_histograph.results.storage.result_folder import load_result as load_result
    from napari_histograph.results.storage.worklist import worklist as worklist
    from napari_histograph.workflows.check import check as check
    from napari_histograph.workflows.correct import compare as compare
    from napari_histograph.workflows.correct import rescore as rescore
    from napari_histograph.workflows.correct import restrict as restrict
    from napari_histograph.workflows.demo import demo as demo
    from napari_histograph.workflows.estimate import estimate as estimate
    from napari_histograph.workflows.evaluate import evaluate as evaluate
    from napari_histograph.workflows.export import export as export
    from napari_histograph.workflows.extract import extract as extract
    from napari_histograph.workflows.extract import patch_graph as patch_graph
    from napari_histograph.workflows.graph_data import graph_data as graph_data
    from napari_histograph.workflows.inspect import find_patches as find_patches
    from napari_histograph.workflows.inspect import info as info
    from napari_histograph.workflows.predict import classify as classify
    from napari_histograph.workflows.predict import predict as predict
    from napari_histograph.workflows.review import decide as decide
    from napari_histograph.workflows.review import reopen as reopen
    from napari_histograph.workflows.train import train as train

_HOMES = {
    "HistographError": "errors",
    "Progress": "progress",
    "cache": "files.cache",
    "check": "workflows.check",
    "classify": "workflows.predict",
    "compare": "workflows.correct",
    "decide": "workflows.review",
    "demo": "workflows.demo",
    "estimate": "workflows.estimate",
    "evaluate": "workflows.evaluate",
    "export": "workflows.export",
    "extract": "workflows.extract",
    "find_patches": "workflows.inspect",
    "graph_data": "workflows.graph_data",
    "info": "workflows.inspect",
    "load_result": "results.storage.result_folder",
    "patch_graph": "workflows.extract",
    "predict": "workflows.predict",
    "read_annotations": "annotations.reading",
    "reopen": "workflows.review",
    "rescore": "workflows.correct",
    "restrict": "workflows.correct",
    "train": "workflows.train",
    "view": "_napari.window",
    "worklist": "results.storage.worklist",
    "write_annotations": "annotations.qupath",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted(_HOMES)
