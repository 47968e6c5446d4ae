"""Heatmap methods behind one signature, and their scores."""
