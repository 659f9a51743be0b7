"""What a layer's colours mean."""

from napari_histograph.rendering import colours, names
from napari_histograph.results import findings
from napari_histograph.results.result import Result
from napari_histograph.slides.tissue.detection import Artefact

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


def disagreements(result: Result) -> dict[int, tuple[colours.Colour, str]]:
    """The colour and meaning of each kind of disagreement that two models have."""
    assert result.second is not None
    first, second = result.require_call().method, result.second.require_call().method
    if first == second:
        first, second = "the first model", "the second model"
    kinds = {
        findings.FIRST_FINDS: (colours.SUPPORTS, f"only {first} finds something"),
        findings.SECOND_FINDS: (colours.OPPOSES, f"only {second} finds something"),
        findings.OTHER_CLASS: (colours.TISSUE, "they name different classes"),
    }
    found = findings.disagreement(result)
    return {kind: entry for kind, entry in kinds.items() if kind in found}


def left_out(result: Result) -> dict[int, tuple[colours.Colour, str]]:
    """The colour and meaning of each kind of artefact that is not in the mask."""
    return {
        int(kind): (colours.LEFT_OUT[kind], kind.name.lower().replace("_", " "))
        for kind in Artefact
        if (result.tissue.left_out == kind.value).any()
    }


def legend(result: Result, layer: str) -> Legend:
    if layer in (names.TISSUE, names.LEFT_OUT):
        reasons = [(colour, f"left out: {why}") for colour, why in left_out(result).values()]
        return FIXED[names.TISSUE] + reasons
    if result.second and layer == names.SECOND:
        return legend(result.second, names.main_layer(result.second))
    if result.second and layer == names.DISAGREEMENT:
        return list(disagreements(result).values())
    if result.call and result.explanation:
        for label in result.call.classes:
            if layer == names.evidence_name(label):
                return [(colours.SUPPORTS, f"for {label}"), (colours.OPPOSES, "against")]
        for level, clusters in enumerate(result.explanation.clusters.T, 1):
            if layer == names.clusters_name(level):
                found = colours.cluster_palette(clusters).items()
                return [(colour, result.review.cluster_title(level, n)) for n, colour in found]
    for level, votes_at in enumerate(result.vote_levels):
        if layer == names.votes_name(level):
            call = result.require_call()
            palette = list(zip(colours.class_colours(call), call.classes, strict=True))
            voted = [palette[winner] for winner in sorted(set(votes_at.winners.tolist()))]
            return voted + [(colours.DECIDING, "decided the call")] * (not votes_at.deciding.all())
    return FIXED.get(layer, [])
