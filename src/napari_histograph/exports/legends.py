"""What a layer's colours mean."""

from napari_histograph.exports import colours, names
from napari_histograph.result import Result

Legend = list[tuple[colours.Colour, str]]

FIXED: dict[str, Legend] = {
    names.TISSUE: [(colours.TISSUE, "tissue")],
    names.PATCHES: [(colours.PATCHES, "patches")],
    names.EDGES: [
        (colours.NODES, "patch"),
        (colours.ALIKE, "look alike"),
        (colours.TOUCHING, "touch"),
    ],
}


def legend(result: Result, layer: str) -> Legend:
    if result.call and result.explanation:
        for label in result.call.classes:
            if layer == names.evidence_name(label):
                return [(colours.SUPPORTS, f"for {label}"), (colours.OPPOSES, "against")]
        for level, clusters in enumerate(result.explanation.clusters.T, 1):
            if layer == names.clusters_name(level):
                return [(colour, str(n)) for n, colour in colours.cluster_palette(clusters).items()]
    if result.call and result.votes and layer in map(names.votes_name, range(len(result.ballots))):
        votes = list(
            zip(colours.class_colours(result.call.classes), result.call.classes, strict=True)
        )
        return votes + [(colours.DECIDING, "decided the call")] * (not result.votes.deciding.all())
    return FIXED.get(layer, [])
