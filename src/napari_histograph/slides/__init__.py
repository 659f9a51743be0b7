"""Slides and their pixels. Nothing here imports torch."""
