"""Slide readers, tissue masks and patch grids. Nothing here imports torch."""
