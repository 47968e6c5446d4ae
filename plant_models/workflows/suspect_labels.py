"""`audit --labels`: photos that a classifier, trained on the other photos, would label otherwise."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

from plant_models import backend
from plant_models.architectures.networks import architecture_of, build_network
from plant_models.console import log, track
from plant_models.data.batches import in_order
from plant_models.data.dataset import Dataset
from plant_models.data.splits import FEWEST_GROUPS, assign_folds
from plant_models.errors import PlantModelsError, some
from plant_models.training.frozen_features import cut, feature_cache, fill
from plant_models.training.recipes import resolve

# Strong, so that the classifier cannot learn the wrong labels.
_PENALTY = 1000
_AT_ONCE = 4


def suspect_labels(dataset: Dataset) -> pd.DataFrame:
    """`path`, `label` and `suggested`, the most suspect first."""
    groups = dataset.table.groupby("label")["group"].nunique()
    if rare := list(groups.index[groups < FEWEST_GROUPS]):
        log.warning(f"There are too few photos of {some(map(repr, rare))} to check their labels.")
    if len(groups) - len(rare) < 2:
        raise PlantModelsError(f"Checking labels needs two classes of at least {FEWEST_GROUPS} separate photos each.")
    dataset = dataset.subset(~dataset.table["label"].isin(rare))
    return most_suspect(dataset.table, out_of_fold_probabilities(dataset.table, pooled_features(dataset)))


def most_suspect(photos: pd.DataFrame, probabilities: pd.DataFrame) -> pd.DataFrame:
    """Those whose label is not the most probable, by how far it falls short."""
    own = probabilities.to_numpy()[np.arange(len(photos)), probabilities.columns.get_indexer(photos["label"])]
    ranked = photos.assign(suggested=probabilities.idxmax(axis=1), shortfall=probabilities.max(axis=1) - own)
    ranked = ranked[ranked["shortfall"] > 0].sort_values("shortfall", ascending=False, kind="stable")
    return ranked[["path", "label", "suggested"]].reset_index(drop=True)


def out_of_fold_probabilities(photos: pd.DataFrame, features: np.ndarray) -> pd.DataFrame:
    """Copies and groups share a fold, so that a photo's label is never vouched for by its own twin."""
    folds, features = assign_folds(photos, seed=0), StandardScaler().fit_transform(features)
    parts = []
    for fold in track(sorted(set(folds)), "Checking labels", folds.nunique()):
        held = (folds == fold).to_numpy()
        classifier = LogisticRegression(alpha=_PENALTY, class_weight="balanced", max_iter=300)
        classifier.fit(features[~held], photos["label"][~held])
        parts.append(pd.DataFrame(classifier.predict_proba(features[held]), photos.index[held], classifier.classes_))
    return pd.concat(parts).reindex(photos.index).fillna(0)


def pooled_features(dataset: Dataset) -> np.ndarray:
    """DINOv2's class token, and the mean and the extremes of its patches, where a small lesion shows."""

    def pooled(tokens: np.ndarray) -> np.ndarray:
        first, patches = tokens[:, 0], tokens[:, 1:].astype(np.float32)
        return np.hstack([first, patches.mean(axis=1), patches.max(axis=1), patches.min(axis=1)])

    return np.concatenate([pooled(tokens) for tokens in _tokens(dataset)])


def _tokens(dataset: Dataset) -> Iterator[np.ndarray]:
    """As `dinov2` trains on them, so that it finds them in the cache afterwards."""
    architecture, digests = architecture_of("dinov2"), list(dataset.table["digest"])
    settings = resolve(architecture, {"recipe": "quick"}, backend.current_device())
    stem, _ = cut(build_network(architecture, settings, 2), str(settings.frozen_through))
    if fill(features := feature_cache(stem, dataset.store, settings.precision), stem, dataset.store, digests):
        return (batch["features"] for batch in in_order(features, digests, _AT_ONCE))
    compute, batches = backend.compiled(stem), in_order(dataset.store, digests, _AT_ONCE)
    return (compute(batch["image"]) for batch in track(batches, "Describing photos", -(-len(digests) // _AT_ONCE)))
