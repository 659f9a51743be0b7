from ._napari.window import view as view
from .annotations.qupath import write_annotations as write_annotations
from .annotations.reading import read_annotations as read_annotations
from .errors import HistographError as HistographError
from .files.cache import cache as cache
from .progress import Progress as Progress
from .results.storage.result_folder import load_result as load_result
from .results.storage.worklist import worklist as worklist
from .workflows.check import check as check
from .workflows.correct import compare as compare
from .workflows.correct import rescore as rescore
from .workflows.correct import restrict as restrict
from .workflows.demo import demo as demo
from .workflows.estimate import estimate as estimate
from .workflows.evaluate import evaluate as evaluate
from .workflows.export import export as export
from .workflows.extract import extract as extract
from .workflows.extract import patch_graph as patch_graph
from .workflows.graph_data import graph_data as graph_data
from .workflows.inspect import find_patches as find_patches
from .workflows.inspect import info as info
from .workflows.predict import classify as classify
from .workflows.predict import predict as predict
from .workflows.review import decide as decide
from .workflows.review import reopen as reopen
from .workflows.train import train as train

__version__: str
