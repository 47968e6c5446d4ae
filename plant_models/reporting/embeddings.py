"""t-SNE and UMAP of the pooled features, with the settings of CBAM-VGG16's authors."""

import warnings

import numpy as np
from matplotlib.figure import Figure
from sklearn.metrics import pairwise_distances

from plant_models.reporting.canvas import WIDTH, series_style, short
from plant_models.reporting.light_umap import light_umap

FEWEST_PHOTOS = 5
_NAMES_IN_A_COLUMN = 32


def tsne(features: np.ndarray) -> np.ndarray:
    from sklearn.manifold import TSNE

    return TSNE(perplexity=min(30, (len(features) - 1) / 3), random_state=0).fit_transform(features)


def umap(features: np.ndarray) -> np.ndarray:
    with warnings.catch_warnings(), light_umap() as umap_class:
        warnings.simplefilter("ignore")
        projection = umap_class(
            n_neighbors=min(15, len(features) - 1),
            min_dist=0.1,
            metric="precomputed",  # its own distances would be a Python call for each pair
            compatibility_layout=True,
            random_state=0,
            n_jobs=1,
        )
        return projection.fit_transform(pairwise_distances(features))


def plot_embedding(drawing: Figure, points: np.ndarray, labels: np.ndarray, classes: list[str]) -> None:
    present = np.unique(labels)
    names = [short(classes[index]) for index in present]
    axes = drawing.subplots()
    dots = [
        axes.scatter(
            points[labels == index, 0], points[labels == index, 1], s=22, alpha=0.8, linewidths=0, **series_style(index)
        )
        for index in present
    ]
    axes.set(xticks=[], yticks=[])
    longest = max(map(len, names))
    if len(names) <= 12:
        columns = 2 if longest <= 22 else 1
        drawing.set_size_inches(WIDTH, 4.6 + 0.24 * -(-len(names) // columns))
        drawing.legend(dots, names, loc="outside lower center", ncols=columns, markerscale=1.6)
    else:
        columns = -(-len(names) // _NAMES_IN_A_COLUMN)
        drawing.set_size_inches(5.8 + columns * (0.6 + 0.07 * longest), 6.6)
        axes.legend(dots, names, loc="center left", bbox_to_anchor=(1, 0.5), ncols=columns, fontsize=9, markerscale=1.6)
