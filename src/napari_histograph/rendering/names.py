"""What layers are called in the viewer."""

from napari_histograph.rendering import layers
from napari_histograph.results.result import Result

TISSUE, PATCHES, NODES, EDGES = "Tissue", "Patches", "Graph nodes", "Graph edges"
LEFT_OUT, REGION, SO_FAR = "Left out", "Region", "So far (provisional)"
SECOND, DISAGREEMENT, NEIGHBOURS = "Second model", "Disagreement", "Neighbours"
NOTICE = "For research use only. Not for diagnosis."


def clusters_name(level: int) -> str:
    return f"Clusters, level {level}"


def votes_name(level: int) -> str:
    return f"Votes, level {level}"


def annotations_name(group: str) -> str:
    return f"Annotations: {group}"


def main_layer(result: Result) -> str:
    return layers.main_layer(result).title


def evidence_name(label: str) -> str:
    return f"Evidence for {label}"
