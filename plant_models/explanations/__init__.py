"""An explainer in each file, and the scores of their heatmaps."""

import plant_models.backend  # noqa: F401  (starts Keras quietly)
