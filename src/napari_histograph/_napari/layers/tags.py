"""Whose a napari layer is and what it shows: a document and a key, whatever the layer's name."""

from typing import Any

from napari.layers import Labels, Points, Shapes

from napari_histograph._napari.layers.placement import LayerData
from napari_histograph._napari.state.document import Document
from napari_histograph.rendering.layers import layer

# The window's own keys. Each layer that the user draws on has one that starts with DRAWING.
SLIDE, SO_FAR, NEIGHBOURS, DRAWING = "slide", "so_far", "neighbours", "drawing:"
TAG = "histograph"
_BOTTOM_FIRST = (layer.TISSUE, layer.LEFT_OUT, layer.PATCHES, "", layer.EDGES, layer.NODES, SO_FAR)
_SHOWN_TOGETHER = ({layer.EDGES, layer.NODES}, {layer.TISSUE, layer.LEFT_OUT, layer.PATCHES})


def tag(document: Document, key: str) -> dict[str, Any]:
    return {TAG: (document, key)}


def tag_of(metadata: dict[str, Any]) -> tuple[Document | None, str | None]:
    return metadata.get(TAG, (None, None))


def tagged(document: Document, key: str, drawn: LayerData, shown: str) -> LayerData:
    data, style, kind = drawn
    return data, style | {"visible": is_shown(key, shown), "metadata": tag(document, key)}, kind


def is_users(key: str) -> bool:
    """The user's own layers stay, and stay as they were shown, whatever the result."""
    return key.startswith((DRAWING, layer.annotations_key("")))


def is_shown(key: str, chosen: str) -> bool:
    together = any({key, chosen} <= group for group in _SHOWN_TOGETHER)
    return together or key in (chosen, layer.REGION, NEIGHBOURS) or is_users(key)


def height(key: str) -> int:
    """Where a layer goes in the stack. The model's own layers lie above the patches."""
    if key in (layer.REGION, NEIGHBOURS) or is_users(key):
        return len(_BOTTOM_FIRST)
    return _BOTTOM_FIRST.index(key if key in _BOTTOM_FIRST else "")


def is_foreign_drawing(shown: Any) -> bool:
    """One that the user made with napari's own buttons."""
    return isinstance(shown, Shapes | Points) and tag_of(shown.metadata)[0] is None


def has_tools(shown: Any) -> bool:
    """Whether the user can paint or draw on it."""
    return isinstance(shown, Labels | Shapes | Points) and shown.editable
