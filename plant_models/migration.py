"""The one place that knows what earlier releases stored. Everything else sees today's format only."""

from pathlib import Path
from typing import Any

import numpy as np

from plant_models import reasons
from plant_models.files import read_arrays, read_table

_RENAMED = {"thawed_epochs": "unfrozen_epochs", "pretrained_rate": "backbone_lr_multiplier"}
_LRP = "lrp-epsilon-gamma-box"
_VGG16_WEIGHTS = {"repository": "timm/vgg16.tv_in1k", "revision": "main", "licence": "BSD 3-Clause"}
_VGG16 = {
    "heatmap_layer": "block5_conv3", "ood_layers": ["block3_pool", "block5_pool"], "default_method": _LRP,
    "pretrained": _VGG16_WEIGHTS,
}  # fmt: skip
_GCN = {"heatmap_layer": "node_states", "ood_layers": ["nodes", "embedding"]}
_GAT = _GCN | {"default_method": "attention", "attention_kind": "edges", "attention_layers": ["gat1", "gat2"]}
# Format 1 stored no spec. These are what its releases' registry held.
_SPECS: dict[str, dict[str, Any]] = {
    "plantxvit": {
        "heatmap_layer": "inception", "ood_layers": ["block2_pool", "inception_c5", "patches", "embedding"],
        "default_method": _LRP, "attention_kind": "rollout", "pretrained": _VGG16_WEIGHTS,
        "attention_layers": [f"transformer{block}_attention" for block in range(1, 5)],
    },
    "plantxvit-lite": {
        "heatmap_layer": "block4_1_add", "ood_layers": ["block2_2_add", "block4_1_add", "embedding"],
        "default_method": _LRP, "attention_kind": "rollout",
        "attention_layers": ["transformer1_attention", "transformer2_attention"],
        "pretrained": {"repository": "timm/mobilenetv3_large_100.ra_in1k", "revision": "main", "licence": "Apache 2.0"},
    },
    "vgg16": _VGG16,
    "cbam-vgg16": _VGG16 | {
        "attention_kind": "gates",
        "attention_layers": [f"cbam{stage}_{gate}_gate" for stage in range(1, 6) for gate in ("channel", "spatial")],
    },
    "efficientnetv2-b0": {
        "heatmap_layer": "top_activation", "ood_layers": ["block3b_add", "block5e_add", "block6h_add"],
        "pretrained": {"repository": "timm/tf_efficientnetv2_b0.in1k", "revision": "main", "licence": "Apache 2.0"},
    },
    "gcn": _GCN, "gat": _GAT, "gcn-gat": _GAT,
}  # fmt: skip
_SHAPES: dict[str, dict[str, Any]] = {
    "plantxvit": {"blocks": 4, "width": 16, "heads": 4},
    "plantxvit-lite": {"blocks": 2, "width": 64, "heads": 2},
    **{model: {"contrast_gates": False} for model in ("vgg16", "cbam-vgg16")},
    **{model: {"head": "dense"} for model in ("gcn", "gat", "gcn-gat")},
}


def migrate(record: dict[str, Any], version: int, file: Path) -> dict[str, Any]:
    """A run's, an export's or a sweep's record in today's form. Nothing is written.

    A run's gains `stand_ins`: by file name, today's form of the tables and arrays that were stored otherwise.
    """
    if version > 1:
        return record
    if "settings" in record:
        return _run(record, file.parent)
    if "model_card" in record or "classes" in record:
        return _export(record)
    return record


def _run(record: dict[str, Any], folder: Path) -> dict[str, Any]:
    settings = {_RENAMED.get(name, name): value for name, value in record["settings"].items()}
    model = settings["model"]
    spec = _SPECS[model] | ({"pretrained": None} if settings["weights"] == "random" else {})
    settings |= _SHAPES.get(model, {})
    if model == "plantxvit":
        settings["positions"] = not (settings["tied_patches"] and settings["augmentation"] == "crops")
        spec["patch_pixels"] = 4 * settings["patch_size"]
    # Every model recorded these, whether or not they applied to it.
    for name, applies in (
        ("tied_patches", model == "plantxvit"),
        ("l2", "vgg" in model),
        ("residual", spec.get("heatmap_layer") == "node_states"),
    ):
        settings[name] = settings[name] if applies else None
    finished = (folder / "metrics.csv").exists()
    return record | {"settings": settings, "spec": spec, "stand_ins": _calibration(folder) if finished else {}}


def _calibration(folder: Path) -> dict[str, Any]:
    """Its rule for `unsure`, as data: one distance and a least confidence or, from release 0.1, nothing."""
    if (folder / "calibration.npz").exists():
        stored = read_arrays(folder / "calibration.npz")
        if "checks" in stored:  # saving it in today's form was cut short
            return {}
        rule: dict[str, Any] = {f"0/{name}": array for name, array in stored.items() if name != "temperature"}
        rule |= {
            "0/powers": np.ones_like(stored["mean"]),
            "temperature": stored["temperature"],
            "least_confidence": 0.6,
            "checks": [(reasons.NEW_CONDITIONS, "Mahalanobis", "2.0")],
        }
        return {"calibration.npz": {name: np.asarray(value) for name, value in rule.items()}}
    predictions, metrics = read_table(folder / "predictions.csv"), read_table(folder / "metrics.csv")
    confidence = predictions.filter(regex="^p_").max(axis=1)
    unmeasured = {f"ece{when}{end}": np.nan for when in ("_before", "") for end in ("", "_low", "_high")}
    return {
        "calibration.npz": {"temperature": np.ones(()), "least_confidence": np.zeros(()), "checks": np.array([], str)},
        "confidence.csv": predictions[["path", "split"]].assign(confidence=confidence, distance=0.0, status="ok"),
        "calibration.csv": metrics[["split", "n"]].assign(
            temperature=1.0,
            loss_before=metrics["loss"],
            **unmeasured,
            unsure=0.0,
            accuracy_when_sure=metrics["accuracy"],
        ),
    }


def _export(record: dict[str, Any]) -> dict[str, Any]:
    """An export is a program that cannot be changed, so its record gains a function that completes its answers."""

    def complete(answers: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        count = len(answers["probabilities"])
        answers = {"unsure": np.zeros(count, bool), "distance": np.zeros(count)} | answers
        far, close = (reasons.REASONS.index(reason) for reason in (reasons.NEW_CONDITIONS, reasons.TOO_CLOSE))
        return answers | {"reason": np.where(answers["distance"] > 1, far, close) * answers["unsure"]}

    return record | {"complete_answers": complete}
