"""The files that each command writes, and how they are recognised without a record, as release 0.3 left them."""

import csv
import json
import re
from contextlib import suppress
from pathlib import Path

from plant_models.files import files_under

# Patterns for `files_matching`.
RUN_START = ("config.json", "split.csv", "photos.npz")
SCORES = ("metrics.csv", "per_class.csv", "predictions.csv", "confidence.csv", "calibration.csv", "embedding.npz")
RUN_RESULTS = ("model.keras", "history.csv", "calibration.npz", "sources.csv", *SCORES)
FIGURES = ("curves", "confusion_matrix", "roc", "reliability", "coverage", "tsne", "umap", "robustness")
REPORT_FIGURES = ("report.html", *(f"figures/{name}.{kind}" for name in FIGURES for kind in ("png", "pdf")))
REPORT = (*REPORT_FIGURES, "heatmaps/class_[0-9][0-9]*_*.png", "heatmaps/error_[0-9].png")
RUN = (*RUN_START, *RUN_RESULTS, *REPORT)
EVALUATION_TABLES = (*SCORES, "seen_in_training.csv", "robustness.csv")
AUDIT = (
    "report.html", "classes.csv", "unreadable.csv", "copies.csv", "two_labels.csv", "across_split.csv", "shortcut.csv",
    "suspect_labels.csv",
)  # fmt: skip
SUMMARY = ("summary.csv", "summary.md", "summary.tex", "summary.png", "summary.pdf")
HELD_OUT = ("held_out.csv", "held_out.md", "held_out.tex")
SWEEP = ("results.csv", *SUMMARY, *HELD_OUT)
HEATMAP_SCORES = ("scores.csv", "per_photo.csv", "curves.csv", "scores.png", "curves.png", "scores.pdf", "curves.pdf")

PREDICTION_COLUMNS = ["path", "label", "confidence", "status", "error"]
HEATMAP_COLUMNS = ["path", "method", "label", "confidence", "explained", "file", "status", "error", "unsure"]
_HEATMAP = re.compile(
    r"grid_(methods|stages|segmentation)\.png|.+_(regions|edge-attention|(spatial|channel)-gate\d)\.npy"
    r"|.+_(gradcam|gradcam\+\+|attention|lime|occlusion|smoothgrad|integrated-gradients|lrp-[a-z0-9-]+)\.(png|npy)"
)
_EXPORT_RECORD = "plant_models.json"


def files_matching(folder: Path, patterns: tuple[str, ...]) -> list[str]:
    return [file.relative_to(folder).as_posix() for pattern in patterns for file in folder.glob(pattern)]


def recognised(folder: Path, kind: str) -> list[str]:
    """The files in `folder` that look like our output of that kind. Whether they were edited cannot be told."""
    # These have always come with a record, so without one they are the user's.
    recorded = (*HELD_OUT, "sources.csv", "suspect_labels.csv")
    return [name for name in _looking_ours(folder, kind) if not name.endswith(".pdf") and name not in recorded]


def _looking_ours(folder: Path, kind: str) -> list[str]:
    match kind:
        case "run" if _is_record(folder / "config.json", "preparation") or _holds(folder, "split.csv", "photos.npz"):
            return files_matching(folder, RUN)
        case "sweep" if _is_record(folder / "sweep.json", "options"):
            return ["sweep.json", *files_matching(folder, SWEEP)]
        case "evaluation" if _holds(folder, ".evaluation"):
            return [".evaluation", *files_matching(folder, EVALUATION_TABLES + REPORT)]
        case "audit" if _holds(folder, ".audit"):
            return [".audit", *files_matching(folder, AUDIT)]
        case "scores" if _holds(folder, "scores.csv") and _header(folder / "per_photo.csv")[:2] == ["path", "method"]:
            return files_matching(folder, HEATMAP_SCORES)
        case "heatmaps" if set(header := _header(folder / "heatmaps.csv")) >= set(HEATMAP_COLUMNS[:-1]):
            listing = ["heatmaps.csv"] if set(header) <= set(HEATMAP_COLUMNS) else []
            return [*listing, *(file.name for file in folder.iterdir() if _HEATMAP.fullmatch(file.name))]
    return []


def recognised_predictions(file: Path) -> list[str]:
    """`file`, if it has only our columns and each label is its row's most probable class."""
    header, own = _header(file), len(PREDICTION_COLUMNS)
    if header[:own] != PREDICTION_COLUMNS or not all(
        name.startswith("p_") or name == "reason" for name in header[own:]
    ):
        return []
    with suppress(ValueError, KeyError, csv.Error), file.open(encoding="utf-8", newline="") as lines:
        for row in csv.DictReader(lines):
            if row["status"] == "error" and not row["label"]:
                continue
            best = row["p_" + row["label"].removeprefix("'")] == row["confidence"]
            if not best or row["status"] not in ("ok", "unsure") or row["error"] or None in row:
                return []
        return [file.name]
    return []


def recognised_export(path: Path, card: Path) -> list[str]:
    """The files of the export at `path`, with its model card if that is still the one that the export holds."""
    with suppress(OSError, ValueError, KeyError):
        if path.is_file():
            content = path.read_bytes()
            held = [path] if _EXPORT_RECORD.encode() in content else []
            same_card = held and card.is_file() and card.read_bytes() in content
        else:
            parts = ("saved_model.pb", "fingerprint.pb", "variables/variables.", _EXPORT_RECORD)
            held = [path / name for name in files_under(path) if name.startswith(parts)]
            stored = json.loads((path / _EXPORT_RECORD).read_bytes()).get("model_card", "")
            same_card = card.is_file() and card.read_bytes() == stored.encode()
        return [file.relative_to(path.parent).as_posix() for file in held + ([card] if same_card else [])]
    return []


def _holds(folder: Path, *names: str) -> bool:
    return all((folder / name).is_file() for name in names)


def _is_record(file: Path, key: str) -> bool:
    with suppress(OSError, ValueError, TypeError):
        return {"format_version", key} <= set(json.loads(file.read_bytes()))
    return False


def _header(file: Path) -> list[str]:
    with suppress(OSError), file.open(encoding="utf-8-sig", errors="replace") as lines:
        return next(csv.reader([lines.readline(100_000)]), [])
    return []
