"""Outlines from and for other programs: QuPath, ASAP, ImageScope and HALO."""
