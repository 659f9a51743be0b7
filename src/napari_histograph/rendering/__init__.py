"""Colours, legends and figures, which the viewer and the exports share."""
