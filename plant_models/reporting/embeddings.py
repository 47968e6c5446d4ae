"""t-SNE and UMAP of the pooled features, with the settings of CBAM-VGG16's authors."""

import warnings
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from plant_models.reporting.canvas import figure, series_style, short

FEWEST_PHOTOS = 5


def tsne(features: np.ndarray) -> np.ndarray:
    from sklearn.manifold import TSNE

    return TSNE(perplexity=min(30, (len(features) - 1) / 3), random_state=0).fit_transform(features)


def umap(features: np.ndarray) -> np.ndarray:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        from umap import UMAP

        return UMAP(n_neighbors=min(15, len(features) - 1), min_dist=0.1, random_state=0, n_jobs=1).fit_transform(
            features
        )


def projections() -> dict[str, tuple[str, Callable[[np.ndarray], np.ndarray]]]:
    """File names, with each one's title and function. UMAP is left out where umap-learn is not installed."""
    return {"tsne": ("t-SNE", tsne)} | ({"umap": ("UMAP", umap)} if find_spec("umap") else {})


def plot_embedding(points: np.ndarray, labels: np.ndarray, classes: list[str], title: str, file: Path) -> None:
    present = np.unique(labels)
    names = [short(classes[index]) for index in present]
    columns = -(-len(names) // 32)
    with figure(
        file, title, 5.8 + columns * (0.6 + (0.09 if len(names) <= 12 else 0.065) * max(map(len, names))), 6
    ) as drawing:
        axes = drawing.subplots()
        dots = [
            axes.scatter(
                points[labels == index, 0],
                points[labels == index, 1],
                s=22,
                alpha=0.8,
                linewidths=0,
                **series_style(index),
            )
            for index in present
        ]
        axes.set(xticks=[], yticks=[])
        axes.legend(
            dots,
            names,
            loc="center left",
            bbox_to_anchor=(1, 0.5),
            ncols=columns,
            fontsize=11 if len(names) <= 12 else 8,
            markerscale=1.6,
        )
