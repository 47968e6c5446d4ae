"""The shortcut check: how well the outermost pixels of the photos alone tell their class."""

import numpy as np
from PIL import Image

MAX_PHOTOS = 4000
_CELLS = 32
_FOLDS = 3


def border_of(picture: Image.Image) -> np.ndarray:
    """The colours along the four sides, a thirty-second of the picture deep: (side, cell, channel)."""
    cells = np.asarray(picture.resize((_CELLS, _CELLS), Image.Resampling.BOX))
    return np.stack([cells[0], cells[-1], cells[:, 0], cells[:, -1]])


def border_accuracy(borders: np.ndarray, labels: np.ndarray, groups: np.ndarray) -> float:
    """The mean recall over the classes of a small forest, cross-validated with each group on one side."""
    from sklearn.ensemble import ExtraTreesClassifier

    colours = borders.astype(np.float32)
    # Differences between channels show a tint, which a tree could not work out from the channels themselves.
    colours = np.concatenate([colours, colours - np.roll(colours, 1, axis=-1)], axis=-1)
    spread = np.quantile(colours, [0.1, 0.5, 0.9], axis=(1, 2))
    features = np.hstack([*spread, *colours.mean(axis=2).swapaxes(0, 1), *colours.std(axis=2).swapaxes(0, 1)])
    # Groups are named by a hash, so their order is as good as random.
    folds = np.unique(groups, return_inverse=True)[1] % _FOLDS
    # scikit-learn cannot balance classes whose names are numbers written as text.
    labels = np.unique(labels, return_inverse=True)[1]
    correct = np.zeros(len(labels), bool)
    for tested in (folds == fold for fold in range(_FOLDS)):
        if tested.any() and not tested.all():
            forest = ExtraTreesClassifier(40, min_samples_leaf=2, class_weight="balanced", random_state=0)
            correct[tested] = forest.fit(features[~tested], labels[~tested]).predict(features[tested]) == labels[tested]
    return float(np.mean([correct[labels == label].mean() for label in np.unique(labels)]))
