"""Recipes, augmentation and the fit loop."""
