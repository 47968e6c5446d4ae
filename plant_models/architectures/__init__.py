"""The models, their layers and their pretrained weights."""

import plant_models.backend  # noqa: F401  (starts Keras quietly)
