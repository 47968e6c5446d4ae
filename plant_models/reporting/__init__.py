"""Figures, overlays and the HTML report."""
