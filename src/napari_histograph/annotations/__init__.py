"""Outlines from and for other programs: QuPath, ASAP and ImageScope."""
