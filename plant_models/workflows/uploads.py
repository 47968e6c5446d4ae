"""From a file that the web page sent to its row of the page and its line of the CSV. `predict` gives the answer."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import cv2
import numpy as np
import pandas as pd
from PIL import Image

from plant_models.data.photo_files import PHOTO_SUFFIXES
from plant_models.data.photos import read_photo
from plant_models.deploy.predictor import Predictor
from plant_models.deploy.web_page import MAX_UPLOAD_BYTES, in_words
from plant_models.files import write_table
from plant_models.reasons import EXPLANATIONS
from plant_models.reporting import overlays
from plant_models.reporting.page import render
from plant_models.workflows.predict import predict

# From a batch of one photo, and a class's place, to a map from 0 to 1.
Heatmap = Callable[[Any, int], np.ndarray]

_SHOWN_CLASSES = 3


@dataclass(frozen=True)
class Diagnoser:
    predictor: Predictor
    heatmap: Heatmap | None = None  # for a model that gives no evidence map of its own

    def __call__(self, name: str, content: bytes | None) -> dict[str, Any]:
        seen: dict[str, Any] = {}

        def answer_and_keep(batch: Mapping[str, Any]) -> Any:
            seen.update(batch=batch, outputs=self.predictor.answer(batch))
            return seen["outputs"]

        with TemporaryDirectory(prefix="plant-models-") as folder, _as_file(Path(folder), name, content) as file:
            table = predict(replace(self.predictor, answer=answer_and_keep), file).assign(path=name)
            row = table.iloc[0]
            if row["status"] == "error":
                cause = _cause(file, content, row["error"])
                table["error"], shown = f"{name}: {cause}", {"cause": cause}
            else:
                shown = self._shown(row, overlays.display_size(read_photo(file, overlays.LONG_SIDE)), **seen)
            header, line = _csv(table, Path(folder, "answer.csv"))
        return {
            "status": row["status"],
            "label": in_words(row["label"]),
            "html": render("web_answer.html", row=row, in_words=in_words, **shown),
            "header": header,
            "line": line,
        }

    def _shown(self, row: pd.Series, photo: np.ndarray, batch: Any, outputs: Any) -> dict[str, Any]:
        task = self.predictor.task
        chances = row[task.probability_columns].set_axis(task.classes).astype(float)
        named = task.chosen(chances.to_numpy())
        listed = named | (chances.rank(method="first", ascending=False) <= _SHOWN_CLASSES)
        maps = self._maps(batch, outputs, np.flatnonzero(named).tolist()) if row["status"] == "ok" else []
        return {
            "photo": Image.fromarray(photo),
            "heatmap": Image.fromarray(overlays.overlay(photo, np.max(maps, axis=0))) if maps else None,
            "chances": chances[listed].sort_values(ascending=False, kind="stable").to_dict(),
            "explanation": EXPLANATIONS.get(row["reason"], ""),
        }

    def _maps(self, batch: Any, outputs: Any, targets: list[int]) -> list[np.ndarray]:
        if "evidence" not in outputs:
            return [self.heatmap(batch, target) for target in targets] if self.heatmap else []
        cells, size = np.asarray(outputs["evidence"][0], np.float32), self.predictor.preprocessing.size
        maps = (cv2.resize(cells[..., target], (size, size)).clip(0) for target in targets)
        return [cv2.normalize(each, None, 0, 1, cv2.NORM_MINMAX).clip(0, 1) for each in maps]


@contextmanager
def _as_file(folder: Path, name: str, content: bytes | None) -> Iterator[Path]:
    """Photos are read by path. On Linux this one is a link to memory, so the photo never reaches a disk."""
    suffix = Path(name).suffix.lower()
    file = folder / f"upload{suffix if suffix in PHOTO_SUFFIXES else ''}"
    with ExitStack() as stack:
        if hasattr(os, "memfd_create"):
            memory = stack.enter_context(open(os.memfd_create("upload"), "rb"))
            file.symlink_to(f"/proc/self/fd/{memory.fileno()}")
        file.write_bytes(content or b"")
        yield file


def _cause(file: Path, content: bytes | None, error: str) -> str:
    if content is None:
        return f"it is over {MAX_UPLOAD_BYTES // 10**6} MB; save a smaller copy"
    if not file.suffix:
        return "it is not a photo; choose a JPEG, PNG, HEIC, TIFF or WebP file"
    return error.removeprefix(f"{file}: ")


def _csv(table: pd.DataFrame, file: Path) -> tuple[str, str]:
    """The header and the row, as `predict` writes them."""
    write_table(file, table.head(0))
    header = file.read_bytes().decode()
    write_table(file, table)
    return header, file.read_bytes().decode().removeprefix(header)
