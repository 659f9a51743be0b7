"""napari's Open and Save."""
