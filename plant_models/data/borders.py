"""The shortcut check: how well the outermost pixels of the photos alone tell their class."""

import numpy as np
import pandas as pd
from PIL import Image

MAX_PHOTOS = 4000
_CELLS = 32
_FOLDS = 3


def border_of(picture: Image.Image) -> np.ndarray:
    """The colours along the four sides, a thirty-second of the picture deep: (side, cell, channel)."""
    cells = np.asarray(picture.resize((_CELLS, _CELLS), Image.Resampling.BOX))
    return np.stack([cells[0], cells[-1], cells[:, 0], cells[:, -1]])


def border_scores(borders: np.ndarray, labels: np.ndarray, groups: np.ndarray) -> pd.DataFrame:
    """How well a small forest tells each class, cross-validated with each group on one side.

    A row for each class, in sorted order: its `recall`, its `auc` against the rest, and `auc_error`, the standard
    error that the AUC would have if the border told nothing.
    """
    from sklearn.ensemble import ExtraTreesClassifier
    from sklearn.metrics import roc_auc_score

    colours = borders.astype(np.float32)
    # Differences between channels show a tint, which a tree could not work out from the channels themselves.
    colours = np.concatenate([colours, colours - np.roll(colours, 1, axis=-1)], axis=-1)
    spread = np.quantile(colours, [0.1, 0.5, 0.9], axis=(1, 2))
    features = np.hstack([*spread, *colours.mean(axis=2).swapaxes(0, 1), *colours.std(axis=2).swapaxes(0, 1)])
    # Groups are named by a hash, so their order is as good as random.
    folds = np.unique(groups, return_inverse=True)[1] % _FOLDS
    # scikit-learn cannot balance classes whose names are numbers written as text.
    classes, labels = np.unique(labels, return_inverse=True)
    votes = np.zeros((len(labels), len(classes)))
    for tested in (folds == fold for fold in range(_FOLDS)):
        if tested.any() and not tested.all():
            forest = ExtraTreesClassifier(40, min_samples_leaf=2, class_weight="balanced", random_state=0)
            forest.fit(features[~tested], labels[~tested])
            votes[np.ix_(tested, forest.classes_)] = forest.predict_proba(features[tested])
    correct = (votes.argmax(axis=1) == labels) & votes.any(axis=1)

    def scores(index: int) -> dict[str, float]:
        own = labels == index
        # Mann and Whitney's variance. The photos of a group share a background, so groups are what is counted.
        ones, others = len(set(groups[own])), len(set(groups[~own]))
        error = np.sqrt((ones + others + 1) / (12 * ones * others))
        return {"recall": correct[own].mean(), "auc": roc_auc_score(own, votes[:, index]), "auc_error": error}

    return pd.DataFrame(map(scores, range(len(classes))))
