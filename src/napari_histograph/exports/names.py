"""What layers are called, in the viewer and in exports."""

TISSUE, PATCHES, NODES, EDGES = "Tissue", "Patches", "Graph nodes", "Graph edges"
REGION, SO_FAR = "Region", "So far (provisional)"
NOTICE = "For research use only. Not for diagnosis."


def clusters_name(level: int) -> str:
    return f"Clusters, level {level}"


def votes_name(level: int) -> str:
    return f"Votes, level {level}"


def evidence_name(label: str) -> str:
    return f"Evidence for {label}"
