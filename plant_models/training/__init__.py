"""Recipes, augmentation and the fit loop."""

import plant_models.backend  # noqa: F401  (starts Keras quietly)
