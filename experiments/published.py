"""The PlantXViT paper's sweeps: accuracy %, one run each, with settings chosen on the test sets."""

_DATA_SETS = ("apple", "embrapa", "maize-chen", "plantvillage", "rice-chen")
_ROWS: dict[object, tuple[float, ...]] = {
    1: (92.47, 87.25, 86.42, 97.06, 93.33),
    3: (81.72, 86.61, 90.12, 98.66, 91.67),
    5: (93.55, 89.24, 92.59, 98.86, 95.00),
    7: (89.25, 87.63, 88.89, 97.30, 93.33),
    9: (88.17, 84.73, 87.65, 97.85, 95.00),
    "sgd": (60.22, 81.31, 70.37, 97.50, 70.00),
    "rmsprop": (93.55, 83.33, 87.65, 97.72, 91.67),
    "adamax": (68.28, 86.00, 90.12, 98.49, 85.00),
    "adam": (93.55, 89.24, 92.59, 98.86, 95.00),
    "nadam": (93.01, 87.04, 87.65, 99.06, 76.67),
}


def plantxvit_accuracy(data_set: str, patch_size_or_optimizer: object) -> float | None:
    row = _ROWS.get(patch_size_or_optimizer)
    return dict(zip(_DATA_SETS, row, strict=True)).get(data_set) if row else None
