"""A slide and its result as napari's layers."""
