"""A run's curves, confusion matrix, ROC, t-SNE, UMAP and a few Grad-CAMs, from the usual libraries: RUN PHOTOS OUT."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.manifold import TSNE
from sklearn.metrics import ConfusionMatrixDisplay, roc_curve
from umap import UMAP

from experiments.baselines.common import timed
from experiments.baselines.explain import explain


def report(run: str, photos: str, layer: str, out: str) -> None:
    def save(name: str) -> None:
        plt.savefig(f"{out}/{name}.png", dpi=130)
        plt.clf()

    tested = pd.read_csv(f"{run}/predictions.csv").query("split == 'test'")
    pd.read_csv(f"{run}/history.csv").plot(x="epoch", subplots=True, y=["val_loss", "val_accuracy"])
    save("curves")
    ConfusionMatrixDisplay.from_predictions(tested["label"], tested["predicted"])
    save("confusion")
    for label in tested["label"].unique():
        plt.plot(*roc_curve(tested["label"] == label, tested[f"p_{label}"])[:2])
    save("roc")
    saved = np.load(f"{run}/embedding.npz")
    for method in (TSNE(perplexity=min(30, len(tested) / 4)), UMAP()):
        across, up = method.fit_transform(saved["features"]).T
        plt.scatter(across, up, c=saved["labels"])
        save(type(method).__name__)
    explain("GradCAM", f"{run}/model.keras", layer, photos, out)


if __name__ == "__main__":
    timed(report)
