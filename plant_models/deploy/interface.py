"""What an export takes and gives, in words and in order, for its record, its card and LiteRT's metadata."""

from collections.abc import Iterable
from typing import Any

from plant_models.data.preprocessing import CLAHE_CLIP, CLAHE_TILES
from plant_models.deploy.formats import CLASSIFIER
from plant_models.inputs import IMAGE, Preprocessing
from plant_models.spec import ModelSpec

# In a single file's order. Apps read outputs by place, so new ones go at the end.
OUTPUTS = {
    "probabilities": "The probability of each class, in the order of the record's classes.",
    "probabilities_copy": "The same again, for apps that read the probabilities as output 1.",
    "unsure": "True where the model would probably be wrong. The probabilities are then only a guess.",
    "reason": "Why it is unsure, as a place in the record's reasons; 0 where it is not.",
    "distance": "How unlike the training photos it is. Above 1, it is always unsure.",
    "doubts": "A score for each reason to be unsure: 1 for the one that holds, and all 0 where none does.",
    "evidence": "Each patch's score for each class, as (photo, row, column, class).",
}
QUANTISATIONS = {
    "integer": "It is quantised: its large layers compute in 8-bit integers.",
    "weights": "It is quantised: its weights are stored in 8 bits, and it computes in floating point.",
}


def in_order(names: Iterable[str]) -> list[str]:
    places = {name: place for place, name in enumerate(OUTPUTS)}
    return sorted(names, key=lambda name: places.get(name, len(places)))


def has_evidence_map(spec: ModelSpec, preprocessing: Preprocessing) -> bool:
    """A graph model's evidence is for superpixels, and forms no grid."""
    return spec.evidence_layer is not None and preprocessing.kind is IMAGE


def describe_outputs(format: str, spec: ModelSpec, preprocessing: Preprocessing) -> dict[str, str]:
    if format == CLASSIFIER:
        return {name: OUTPUTS[name] for name in ("probabilities", "doubts")}
    has_map = has_evidence_map(spec, preprocessing)
    lacking = {"doubts": True, "probabilities_copy": format == "savedmodel", "evidence": not has_map}
    return {name: meaning for name, meaning in OUTPUTS.items() if not lacking.get(name)}


def describe_input(preprocessing: Preprocessing) -> dict[str, Any]:
    """The prepared picture. A graph model's graph is built from it."""
    size = preprocessing.size
    steps = [
        "Turn the photo upright by its EXIF orientation, and lay anything transparent on white.",
        f"Resize the whole photo to {size} by {size} pixels, with no cropping or padding. Use a bilinear filter "
        "with antialiasing, as Pillow's BILINEAR is.",
    ]
    if preprocessing.clahe:
        steps.append(
            f"Apply OpenCV's CLAHE to the L channel of 8-bit Lab, with a clip limit of {CLAHE_CLIP:g} and "
            f"{CLAHE_TILES} by {CLAHE_TILES} tiles, and convert back to RGB."
        )
    if preprocessing.segments:
        steps.append("Build its graph with plant_models.data.graphs.build_graph, as the record's preparation says.")
    return {
        "channels": "RGB",
        "type": "uint8",
        "range": [0, 255],
        "axes": ["photo", "row", "column", "channel"],
        "size": [size, size],
        "steps": steps,
    }
